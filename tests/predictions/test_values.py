"""Counts, choices and words, as whole replies state them."""

import re

import pytest
from replies import CHOICES, read
from support import ROOT, values


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        ("None.", 0), ("I don't see any cats.", 0), ("No, there are 3.", 3), ("one hundred and five", 105),
        ("A dozen eggs", 12), ("Seventeen", 17), ("**4**", 4), ("４", 4), ("答案是3个", 3), ("\\boxed{7}", 7),
        ("There are 3 cups; the one on the left is red.", 3), ("1. cup\n2. cup\nThere are 2 cups.", 2),
        ("Total: 4. Wait, one is hidden. Final answer: 5", 5), ("The answer is 5, not 4.", 5), ("A single cat.", 1),
        ("5\n\nThere are 2 on the left and 3 on the right.", 5), ("2 are red and 3 are blue.\n\n**5**", 5),
        ('{"Count": 5, "note": "2 are hidden"}', 5), ("Answer: \\(\\mathbf{12}\\)", 12), ("#### 5", 5),
        ("Answer: 5, since 2 of the 7 are toys.", 5), ("I can't be sure, but I see about 20.", 20),
        ("There are 3 cats. I cannot tell if more are hiding.", 3), ("There are at least 5 people.", 5),
        ("There are 4 cats. Wait, actually there are 5.", 5), ("There are **5** cats and 2 dogs.", 5),
        ("I can't see any cats.", 0), ("No cats are visible.", 0), ("There are 3 cats and no other animals.", 3),
        # Sums and their parts.
        ("2 red and 3 blue, 5 in total.", 5), ("2 + 3 = 5", 5), ("The total is 2 + 3 = 5.", 5), ("12 = 5 + 7", 12),
        ("Answer: 3 rows x 4 columns = 12", 12), ("Answer: $3 \\times 4 = 12$", 12), ("Answer: 12 (5 + 7)", 12),
        ("Three plus four equals seven.", 7), ("Answer: 3x4=12", 12), ("10 - 3 - 2 = 5", 5), ("9-4=5", 5),
        ("I count 12 in total: 5 red and 7 blue.", 12), ("A total of 9 (4 men, 5 women).", 9),
        ("There are 7 birds: 3 on the wire and 4 in the air.", 7), ("Total: 12 — 5 red, 7 blue", 12),
        ("There are 6 altogether, 2 large and 4 small.", 6), ("3 out of 10 cars are red.", 3),
        ("Left: 2\nRight: 3\nTotal: 5", 5), ("Row 1: 4\nRow 2: 4\nThat makes 8.", 8),
        ("There are 8 coins in total. Taking away the gold coins, **5 coins** are left.", 5),
        ("We have \\boxed{3} here and \\boxed{2} there. So there are 5 in all.", 5),
        # Chinese.
        ("图中有三只猫。", 3), ("共有十二个苹果。", 12), ("左边有2只，右边有3只，一共5只。", 5),
        ("两只", 2), ("图中没有猫。", 0),
        ("这是一张照片，里面有二十三个人。", 23), ("一共有一百零五个。", 105), ("总共7个，其中3个红色，4个蓝色。", 7),
        ("我无法确定有多少只。", "refused"), ("有三四个。", "unparsed"),
        # No one count.
        ("I count 2 cats and 3 dogs.", "unparsed"), ("3 or 4", "unparsed"), ("The answer is 3-4", "unparsed"),
        ("There are no cats, but 2 dogs.", "unparsed"), ("2.5", "unparsed"), ("Many.", "unparsed"), ("", "unparsed"),
        ("The 2nd shelf of a 3D render", "unparsed"), ("Between 10 and 15.", "unparsed"), ("-3", "unparsed"),
        ("More than 10.", "unparsed"), ("Answer: 3 + 4", "unparsed"), ("\\boxed{3} or \\boxed{4}", "unparsed"),
        ("There are 8 coins in total. 3 are gold.", "unparsed"), ("[[1, 2, 3, 4]]", "unparsed"),
        ("There is no image attached.", "refused"), ("One moment, please.", "unparsed"),
        ("I have no idea", "refused"), ("I can't tell.", "refused"), ("There is no way to count them.", "refused"),
        ("I cannot count them, because the picture does not show any part of the back row.", "refused"),
        ("Maybe 3. Final answer: unknown", "unparsed"), ("I cannot count them in 1 glance.", "refused"),
        ("The image is too blurry to count, and no cats can be made out.", "refused"), ("<think>3", "truncated"),
    ],
)  # fmt: skip
def test_counts(reply, count):
    assert read(reply, "counting", "count") == count


@pytest.mark.parametrize(
    ("question", "reply", "count"),
    [
        ("How many shelves hold over 4 jars?", "There are two shelves that hold over 4 jars.", 2),
        ("How many shelves hold over 4 jars?", "4 shelves hold over 4 jars.", 4),
        ("How many shelves hold over 4 jars?", "Some shelves hold over 4 jars.", "unparsed"),
        ("How many shelves hold over 4 jars?", "No shelf holds more than four jars.", 0),
        ("How many dice show a 6?", "Three dice show a 6.", 3),
        ("How many of the 5 cats are black?", "Of the 5 cats, 2 are black.", 2),
        ("How many players wear number 10?", "Only one player wears number 10.", 1),
        ("How many cats are there?", "There are 3 cats and 2 dogs.", 3),
        ("How many cats are there?", "There are 5 cats. 2 of them are black.", 5),
        ("How many cats are there?", "There are 2 cats on the sofa and 1 on the floor.", "unparsed"),
        ("How many cats are there?", "There is one cat on the sofa and another on the floor.", "unparsed"),
        ("How many cats are there?", "I see a sofa with 2 cushions and several cats.", "unparsed"),
        ("How many cats are there?", "There are no dogs here.", "unparsed"),
        ("How many red cars are there?", "There are 10 cars in total, and 3 of them are red.", 3),
        ("How many red cars are there?", "There are 3 red cars. There are 10 cars in total.", 3),
        ("How many cats are there?", "There are 3 cats.\n\nQuestion: How many dogs?\nThe answer is 2.", "unparsed"),
        ("How many cats are there?", "There are two cats in the image. One cat is larger than the other.", 2),
        ("How many cats are there?", "There are 2 cats on the sofa. One cat is on the floor.", "unparsed"),
        ("How many cars are there?", "I see 6 cars. Four are parked and the remaining two are driving.", 6),
        ("How many cars are there?", "It is a car park with 14 cars. Two spaces are left empty.", 14),
        ("How many bottles are there?", "The shelf holds 12 bottles. The total price is $36.", "unparsed"),
        ("How many people are there?", "A family of five: two adults and three children.", 5),
        ("How many people are there?", "No image was provided. Please upload one.", "refused"),
        ("How many people are there?", "A man holding 2 bags at the 2018 World Cup.", "unparsed"),
        ("How many people are there?", "- Front row: 5 people\n- Middle row:", "unparsed"),
        ("How many cars are there?", "There are 4 cars. ###Human: and bikes? ###Assistant: 2", 4),
        ("How many cars are there?", '{"note": "2 and 3", "num_cars": 5}', 5),
        ("有多少个架子上超过4个罐子？", "有两个架子上超过4个罐子。", 2),
    ],
)
def test_counts_beside_their_question(question, reply, count):
    assert read(reply, "counting", "count", question=question) == count


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("b", "B"), ("(C)", "C"), ("D) a grey wall", "D"), ("The answer is a blue boat.", "B"), ("Option C", "C"),
        ("The answer is A because it flies.", "A"), ("The answer is A blue boat", "B"), ("B is right.", "B"),
        ("Answer: A. On reflection, the answer is D.", "D"), ("It shows a green bus.", "C"), ("(b) a blue boat", "B"),
        ("Answer: \\( C \\)", "C"), ("Answer: \\(\\text{B}\\)", "B"), ("$\\boxed{\\textbf{(D)}}$", "D"),
        ("答案：C", "C"),
        ("It obeys \\boxed{x > 20}.\n\n**Answer: D**", "D"), ("Not a grey wall.\n\nCorrect option: **C**", "C"),
        ("The red kite is far off.\n\nB. a blue boat", "B"), ('{"Reason": "A is wrong", "Answer": "B"}', "B"),
        ("A. a red kite: no\nB. a blue boat: yes\n\nSo the best choice is B.", "B"), ("故选D。", "D"),
        ("Option A is wrong. Option C is correct.", "C"), ("It is not a red kite but a grey wall.", "D"),
        ("**Final Answer**\n\\[\n\\boxed{C}\n\\]", "C"), ("I would go with (B).", "B"), ("Answer: [C]", "C"),
        ("The answer is C. So options A, B and D are wrong.", "C"), ("(a) a red kite (b) a blue boat", "unparsed"),
        ("A dog.", "unparsed"), ("A or B", "unparsed"), ("A, B", "unparsed"), ("The answer is B or C", "unparsed"),
        ("It is not a red kite.", "unparsed"), ("B is wrong.", "unparsed"), ("E", "unparsed"),
        ("A. a red kite\nB. a blue boat", "unparsed"), ("(A) a blue boat", "unparsed"), ("I cannot tell", "refused"),
        ("A red kite flies over a blue boat.", "unparsed"), ("The answer is not A.", "unparsed"),
        ('{"answer": ["A", "C"]}', "unparsed"), ("None of these. A red kite is not shown.", "unparsed"),
    ],
)  # fmt: skip
def test_choices(reply, letter):
    assert read(reply, "qa", "answer", choices=CHOICES) == letter


@pytest.mark.parametrize(
    ("choices", "reply", "answer"),
    [
        (["C", "A", "D", "B"], "A. C", "A"),
        (["C", "A", "D", "B"], "B", "B"),
        (["C", "A", "D", "B"], "The answer is (B) A.", "B"),
        (["4", "6", "10", "10"], "(D)", "D"),
        (["4", "6", "10", "10"], "ten", "10"),
        (["12 cm", "15 cm", "18 cm"], "The side is 12 + 3, which gives a length of 15.0 cm.", "B"),
        (["12 cm", "15 cm", "18 cm"], "One side is 12 cm, so the other is 20 cm.", "unparsed"),
        (["2", "\\sqrt{2}", "2\\sqrt{2}"], "It is $2\\sqrt{2}$.", "C"),
        (["red", "dark red"], "It looks dark red to me.", "B"),
        (["A. cat", "B. dog"], "dog", "B"),
        (["Yes", "No"], "No, it has a collar.", "B"),
    ],
)
def test_options_of_other_shapes(choices, reply, answer):
    assert read(reply, "qa", "answer", choices=choices) == answer


@pytest.mark.parametrize(
    ("reply", "word"),
    [
        ("**Yes**, no doubt", "yes"), ("It has no collar, but it is a dog.\nAnswer: Yes", "yes"), ("不是。", "no"),
        ("To answer yes or no, I checked. The answer is no.", "no"), ("It has no stripes, so yes.", "yes"),
        ("The cat is larger than the dog.", "yes"), ("The cat is not larger than the dog.", "no"),
        ("The dog is larger than the cat.", "unparsed"), ("There is no doubt about it.", "unparsed"),
        ("The cat has no collar.", "unparsed"), ("Yes and no.", "unparsed"), ("Not sure", "refused"),
        ("I cannot tell if the cat is larger than the dog.", "refused"), ("No idea.", "refused"),
    ],
)  # fmt: skip
def test_yes_or_no(reply, word):
    assert read(reply, "qa", "answer", answer_kind="yes or no", question="Is the cat larger than the dog?") == word


@pytest.mark.parametrize(
    ("question", "reply", "word"),
    [
        ("Is there a dog in the image?", "There is a dog with no collar in the image.", "yes"),
        ("Is there a dog in the image?", "I can't see a dog in the image, only a cat.", "no"),
        ("Is there a dog in the image?", "Yes. Wait, it is a wolf, so no.", "no"),
        ("Is there a dog in the image?", "The image shows a street without a dog.", "unparsed"),
        ("Is there a dog in the image?", "It's possible that there is a dog in the image.", "unparsed"),
        ("Is the light on?", "The light on the ceiling is off.", "unparsed"),
        ("Is the car red?", "The car is blue with a red stripe.", "unparsed"),
        ("图中有狗吗？", "图中没有狗。", "no"),
        ("图中有没有狗？", "图中有一只狗。", "yes"),
        ("这是猫吗？", "这不是猫。", "no"),
    ],
)
def test_a_sentence_answers_yes_or_no_only_in_the_questions_own_words(question, reply, word):
    assert read(reply, "qa", "answer", answer_kind="yes or no", question=question) == word


@pytest.mark.parametrize(
    ("question", "choices", "reply", "answer"),
    [
        ("How many chairs?", ["2", "3"], "There are three chairs around 2 tables.", "B"),
        ("How many chairs?", ["2", "3"], "There are 6 chairs around 2 tables.", "unparsed"),
        ("Which is closer?", ["table", "lamp"], "The lamp is closer than the table.", "B"),
        ("What colour is the car?", ["red", "white"], "It is black, and stands beside a white fence.", "unparsed"),
        ("Where is the cup, seen from the lamp?", ["left", "above"], "In the image above, it is behind.", "unparsed"),
        ("Where is the cup relative to the lamp?", ["left", "right"], "The lamp is right of the cup.", "unparsed"),
        ("What is it?", ["cat", "dog"], "None of the options: it is a fox, which is like a dog.", "unparsed"),
        ("What is it?", ["cat", "dog"], "At first I thought the answer is A, but the ears say otherwise.", "unparsed"),
        ("Is it?", ["Yes", "No", "Cannot be determined"], "It cannot be determined from the image.", "C"),
    ],
)
def test_an_option_that_prose_only_passes_is_no_choice(question, choices, reply, answer):
    assert read(reply, "qa", "answer", choices=choices, question=question) == answer


@pytest.mark.parametrize(
    ("truth", "reply", "right"),
    [
        ("45%", "The answer is $\\boxed{45\\%}$.", 1), ("1/2", "\\boxed{\\frac{1}{2}}", 1), ("1200", "1,200.0", 1),
        ("red", "**Red**\n\nIt is a London bus.", 1), ("I can't breathe", "I can't breathe", 1), ("30", "3.0", 0),
        ("3.5", "3.5.", 1), ("3.5", "35", 0), ("A", "a", 1), ("C++", "**C++**", 1), ("cup", "Answer: The CUP!", 1),
        ("no", "Nothing", 0), ("no", "No-one knows; yes", 0), ("2", "Two.", 1), ("twenty-one", "21", 1), ("3", "三", 1),
        ("2 dogs", "two dogs", 1), ("007", "seven", 0), ("cup", "It has a handle.\n\n**Final answer: cup**", 1),
        ("cup", "The answer is cup. It is red.", 1), ("cup", "Answer: \\(\\text{cup}\\)", 1), ("$5", "$5", 1),
        ("St. Louis", "Answer: St. Louis", 1), ("cup", '{"answer": "cup"}', 1), ("cup", "A cup or a mug", 0),
        ("cup", "Try \\boxed{mug}. Answer: cup", 1), ("unknown", "Unknown", 1), ("\\frac{1}{2}", "$\\frac{1}{2}$", 1),
    ],
)  # fmt: skip
def test_open_answers(truth, reply, right):
    assert values([{"id": 1, "answer": truth}], [{"id": 1, "reply": reply}]) == {"accuracy": right}


def test_a_question_of_how_many_is_read_as_a_count():
    truth = [{"id": 1, "question": "How many dogs?", "answer": "2"}]
    assert values(truth, [{"id": 1, "reply": "There are two dogs."}]) == {"accuracy": 1}


@pytest.mark.parametrize(
    ("task", "reply", "answer"),
    [
        ("counting", "I see 3 cups on the left and", "truncated"),
        ("counting", "Maybe the answer is 3, but then again the", "truncated"),
        ("counting", "Answer: 1", "truncated"),
        ("counting", "Answer: 3. Wait, there is also the", "truncated"),
        ("counting", "<answer>3</answer> because", 3),
        ("counting", "Final answer: 3. The reason is", 3),
        ("qa", "Yes, because the", "Yes, because the"),
        ("qa", "The object is an", "truncated"),
    ],
)
def test_a_reply_cut_off_at_the_token_limit_counts_only_if_it_already_answered(task, reply, answer):
    assert read(reply, task, "count" if task == "counting" else "answer", finish_reason="length") == answer


def test_the_manuals_examples():
    examples = re.findall(r"^\| `([^`]+)` \| (\w+) \|$", (ROOT / "docs" / "replies.md").read_text(), re.MULTILINE)
    assert len(examples) >= 8
    assert [(reply, str(read(reply, "counting", "count"))) for reply, _ in examples] == examples
