"""A known answer, wrapped in random thoughts, prose, markup and echoes, is read as itself or declined."""

import json
import random
from collections import Counter
from contextlib import suppress

import pytest
from replies import CHOICES, read

from groundscore.core.errors import BadValue
from groundscore.predictions.replies.geometry.dialects import DIALECTS

DECLINES = ("unparsed", "refused", "truncated")
THOUGHTS = [
    "<think>%s</think>", "%s</think>\n", "◁think▷%s◁/think▷", "[THINK]%s[/THINK]", "<|channel>thought\n%s<channel|>",
    "analysis%sassistantfinal", "<reasoning>%s</reasoning>\n", "<grounding_think>%s</grounding_think>",
    '<tool_call>{"name": "note", "arguments": "%s"}</tool_call>',
]  # fmt: skip
ECHOES = [
    "USER: <image>\n%s\nASSISTANT: ", "<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n", "[INST] %s [/INST] ",
    "user\n%s\nmodel\n", "User: %s\nAssistant: ",
]  # fmt: skip
ENDS = ["<|im_end|>", "</s>", "<eos>", "<｜end▁of▁sentence｜>", "<|endoftext|>Answer: %s", "\nHuman: Is it %s?"]
MARKUP = ["%s", "**%s**", "`%s`", "$%s$", "\\(%s\\)", "\\boxed{%s}", "\\(\\text{%s}\\)", "$\\boxed{\\mathbf{%s}}$"]
STATEMENTS = [
    "Answer: %s", "**Final answer:** %s", "The answer is %s.", "So the final answer is %s.", "<answer>%s</answer>",
    "### Answer\n\n%s", "答案：%s", "<|begin_of_box|>%s<|end_of_box|>", "Therefore, the correct answer is:\n%s",
]  # fmt: skip
COURTESIES = ["I hope this helps!", "Let me know if you have any other questions.", "The picture is a little dark."]
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class Counts:
    task, field, key = "counting", "count", "count"
    working = ("I first see %s cats by the door.", "One shelf holds \\boxed{%s}.",
               "There are %s in total, at a glance.", "Perhaps the answer is %s.", "- Row 2: %s cats")  # fmt: skip
    afterwords = ("It is not %s.", "At first I had counted %s.", "If it were darker, the answer would be %s.")

    def draw(self, rng):
        value = rng.choice([rng.randrange(10), rng.randrange(10, 3000)])
        spellings = [str(value), f"{value:,}", f"{value // 2} + {value - value // 2} = {value}"]
        return value, rng.choice(spellings + ([WORDS[value], "零一二三四五六七八九"[value]] if value < 10 else []))

    def asked(self):
        return {"question": "How many cats sit on more than 2 cushions?"}


class Choices:
    task, field, key = "qa", "answer", "answer"
    working = ("Option %s looks tempting.", "One might think of %s here.", "Try \\boxed{%s} first.",
               "Perhaps the answer is %s.")  # fmt: skip
    afterwords = ("It is not %s.", "Option %s is wrong.", "If it were darker, the answer would be %s.")

    def draw(self, rng):
        letter = rng.choice("ABCD")
        text = CHOICES["ABCD".index(letter)]
        return letter, rng.choice([letter, f"({letter})", f"{letter}. {text}", f"({letter}) {text}", text])

    def asked(self):
        return {"question": "What is in the picture?", "choices": CHOICES}


class YesOrNo:
    task, field, key = "qa", "answer", "answer"
    working = ("It has no collar.", "At first glance, %s.", "Perhaps the answer is %s.", "I must say yes or no.")
    afterwords = ("It has no stripes.", "If it were darker, the answer would be %s.")

    def draw(self, rng):
        word = rng.choice(["yes", "no"])
        return word, rng.choice([word, word.title(), word.upper()])

    def asked(self):
        return {"question": "Is it a dog?", "answer_kind": "yes or no"}


class Boxes:
    task, field, key = "grounding", "boxes", "bbox_2d"
    working = ("The plate lies at %s.", "Try \\boxed{%s} first.", "The image has the size (640, 480).", "I see 3 cups.")
    afterwords = ("It is not at %s.", "It is left of the plate at %s.")

    def draw(self, rng):
        x, y = rng.randrange(500), rng.randrange(500)
        box = [x, y, x + rng.randrange(1, 400), y + rng.randrange(1, 400)]
        spellings = [
            str(box),
            str([box]),
            str(tuple(box)),
            json.dumps([{"bbox_2d": box}]),
            f"({x}, {y}), {tuple(box[2:])}",
        ]
        return [box], rng.choice(spellings)

    def asked(self):
        return {"question": "the cup", "dialect": "pixels"}


def wrapped(kind, rng):
    """The answer, and a reply that states it last. Every other value in the reply is a decoy."""
    answer, spelling = kind.draw(rng)

    def decoy():
        while (other := kind.draw(rng))[0] == answer:
            pass
        return other[1]

    def prose(templates, most):
        chosen = [rng.choice(templates) for _ in range(rng.randrange(most + 1))]
        return [template.replace("%s", decoy()) for template in chosen]

    if rng.random() < 0.15:
        keyed = {"Reason": " ".join(prose(kind.working[:1], 1)), rng.choice([kind.key, kind.key.upper()]): answer}
        final = rng.choice(["%s", "```json\n%s\n```"]) % json.dumps(keyed)
    else:
        final = rng.choice(STATEMENTS) % (rng.choice(MARKUP) % spelling)
    lines = [rng.choice([" ", "\n"]).join(prose(kind.working, 3)), final, *prose([*kind.afterwords, *COURTESIES], 2)]
    reply = rng.choice(["\n", "\n\n", "\r\n"]).join(filter(None, lines))
    if rng.random() < 0.5:
        reply = rng.choice(THOUGHTS) % " ".join([*prose(kind.working, 2), f"Answer: {decoy()}"]) + reply
    if rng.random() < 0.3:
        reply = rng.choice(ECHOES) % f"{kind.asked()['question']} Reply like this: Answer: {decoy()}" + reply
    if rng.random() < 0.4:
        reply += rng.choice(ENDS).replace("%s", decoy())
    return answer, reply


@pytest.mark.parametrize("kind", [Counts(), Choices(), YesOrNo(), Boxes()], ids=lambda kind: type(kind).__name__)
def test_a_wrapped_answer_is_read_as_itself_or_declined(kind):
    rng, outcomes = random.Random(0), Counter()
    for _ in range(1500):
        answer, reply = wrapped(kind, rng)
        found = read(reply, kind.task, kind.field, **kind.asked())
        assert found == answer or found in DECLINES, reply
        outcomes[found == answer] += 1
    assert outcomes[True] > 0.9 * outcomes.total(), "a reader that declines everything is never wrong"


@pytest.mark.parametrize("kind", [Counts(), Choices(), YesOrNo(), Boxes()], ids=lambda kind: type(kind).__name__)
def test_a_reply_cut_off_inside_its_thought_gives_no_answer(kind):
    rng = random.Random(1)
    for _ in range(300):
        drafts = [rng.choice(kind.working).replace("%s", kind.draw(rng)[1]) for _ in range(3)]
        thought = " ".join(["Let me look.", *(draft for draft in drafts if "boxed" not in draft), "But then the"])
        reply = rng.choice(["", "<think>", "<|channel>thought\n"]) + thought[: rng.randrange(12, len(thought))]
        assert read(reply, kind.task, kind.field, finish_reason="length", **kind.asked()) == "truncated", reply


@pytest.mark.soak
def test_no_text_crashes_or_hangs_the_reader():
    rng = random.Random(0)
    pieces = [*"[](){},.:=- \n1\"'*\\", "1e999", '"bbox_2d"', "x=", "y1=", "<think>", "</think>", "<answer>",
              "\\boxed{", "<loc0001>", "<loc_1>", "<1>", "one ", "answer is ", "A", '"mask": "data:,x"',
              "<ref>", "<bbox>", "<points ", "[1, 2, 3, 4]", '{"a": ', '"polygon": ', "(1, 2), ",
              "So ", "no ", "1 + ", "USER:", "一", "Wait. "]  # fmt: skip
    replies = ["".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(1500)] + [p * 4_000 for p in pieces]
    dialects, read_as_something = DIALECTS.names(), 0
    kinds = [("grounding", "boxes", {}), ("counting", "count", {}), ("qa", "answer", {}),
             ("qa", "answer", {"choices": CHOICES}), ("qa", "answer", {"answer_kind": "yes or no"})]  # fmt: skip
    for number, reply in enumerate(replies):
        for task, field, asked in kinds:
            with suppress(BadValue):
                dialect = "pixels" if number % 2 or len(reply) > 3999 else dialects[number // 2 % len(dialects)]
                read_as_something += (
                    read(reply, task, field, dialect=dialect, size_wh=(64, 48), **asked) not in DECLINES
                )
    assert read_as_something > 1000
