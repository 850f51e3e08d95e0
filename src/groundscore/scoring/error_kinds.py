"""The kinds of failure that `errors` tells apart."""

# Each kind, as the column `error_kind` spells it, with its meaning. A sample that is right or unscored has none.
KINDS = {
    "wrong object": "The prediction hardly touches the target.",
    "too large": "It covers the target, and much else.",
    "too small": "It lies on the target, but covers too little of it.",
    "near miss": "It overlaps the target, but not enough.",
    "missed instances": "Some of the targets are not found.",
    "extra instances": "There are more objects than targets.",
    "false presence": "It finds something where there is no target.",
    "no answer": "There is no usable answer.",
}
