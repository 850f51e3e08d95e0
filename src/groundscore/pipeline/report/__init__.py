"""What the HTML report shows, gathered from the store. `reports.html` draws it."""
