"""From the text of a reply to the answer that it states. `reading.read_reply` runs four stages:

1. `cleaning` removes what is not the answer.
2. `spans` finds the places that may state it.
3. `values` and `geometry` read what one such place says.
4. `deciding` takes the final one, and declines if two readings remain.
"""
