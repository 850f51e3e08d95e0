"""A transformers model that writes text, with or without vision, and the processor that prepares its inputs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from groundscore.models.local.weights import Weights, choose_device, is_transformers_4
from groundscore.models.reply import Reply
from groundscore.schemas.settings import ModelSettings

if TYPE_CHECKING:
    from PIL.Image import Image

    from groundscore.models.prompts import Message

_THOUGHT_OPENS, _THOUGHT_CLOSES = "<think>", "</think>"
# Qwen-VL and GLM-V ship `top_k = 1` or a `top_p` of a thousandth, which leave one token to choose from.
_LARGEST_GREEDY_TOP_P = 0.1
_USUAL_SAMPLING = {"top_k": 50, "top_p": 1.0}  # What transformers uses for a checkpoint that sets neither.


class LanguageModel:
    def __init__(self, weights: Weights, settings: ModelSettings) -> None:
        trust = {"trust_remote_code": settings.trust_remote_code}
        config = weights.load("AutoConfig", **trust)
        self._processor = _load_processor(weights, trust | settings.processor)
        # The processor of a model without vision is its tokenizer.
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self.has_vision = self._tokenizer is not self._processor
        self._tokenizer.padding_side = "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token

        device = choose_device(settings.device)
        dtype = settings.dtype or ("float32" if device == "cpu" else "auto")
        model = weights.load(self._model_class(config), dtype=dtype, device_map=settings.device_map, **trust)
        self._model = model.eval() if settings.device_map else model.to(device).eval()

    def _model_class(self, config: Any) -> str:
        """Checkpoints that bring their own code often register a model with vision as a plain language model."""
        import transformers

        own_classes = getattr(config, "auto_map", {})
        is_known = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        if self.has_vision and (is_known or "AutoModelForImageTextToText" in own_classes):
            return "AutoModelForImageTextToText"
        return "AutoModelForCausalLM"

    def sampling_overrides(self) -> dict[str, float]:
        """Replacements for those of the checkpoint's settings that would make every sampled reply the same."""
        shipped, overrides = self._model.generation_config, {}
        if shipped.top_k == 1:
            overrides["top_k"] = _USUAL_SAMPLING["top_k"]
        if shipped.top_p is not None and shipped.top_p <= _LARGEST_GREEDY_TOP_P:
            overrides["top_p"] = _USUAL_SAMPLING["top_p"]
        return overrides

    def prompt_for(self, message: "Message", thinking: bool | None) -> str:
        """The message in the model's chat template."""
        if getattr(self._processor, "chat_template", None) is None:
            return message.text
        turns = [self._turn("system", message.system, images=0)] if message.system else []
        turns.append(self._turn("user", message.text, images=len(message.pictures)))
        switch = {} if thinking is None else {"enable_thinking": thinking}
        return str(self._processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False, **switch))

    def _turn(self, role: str, text: str, *, images: int) -> dict[str, Any]:
        if not self.has_vision:
            return {"role": role, "content": text}
        return {"role": role, "content": [*({"type": "image"} for _ in range(images)), {"type": "text", "text": text}]}

    def answer(
        self, messages: Sequence["Message"], *, thinking: bool | None, max_tokens: int, seed: int
    ) -> list[Reply]:
        """The messages share one temperature, and either all have pictures or none has."""
        import torch

        images = [[picture.load() for picture in message.pictures] for message in messages]
        prompts = [self.prompt_for(message, thinking) for message in messages]
        inputs = self._inputs(prompts, images)
        sampling: dict[str, Any] = {"do_sample": False}
        if temperature := messages[0].temperature:
            sampling = {"do_sample": True, "temperature": temperature, **self.sampling_overrides()}
        with torch.inference_mode():
            torch.manual_seed(seed)
            output = self._model.generate(**inputs, max_new_tokens=max_tokens, **sampling)
        written = output[:, 1:] if self._model.config.is_encoder_decoder else output[:, inputs["input_ids"].shape[1] :]

        replies = []
        for at, tokens in enumerate(written.tolist()):
            reply = self._reply(prompts[at], tokens, max_tokens)
            reply.prompt, reply.input_tokens = messages[at].text, int(inputs["attention_mask"][at].sum())
            if images[at]:
                reply.sent_width, reply.sent_height = images[at][0].size
                reply.seen_width, reply.seen_height = self._seen_size(inputs, images, at) or (None, None)
            replies.append(reply)
        return replies

    def _inputs(self, prompts: list[str], images: list[list["Image"]]) -> Any:
        start = self._tokenizer.bos_token
        has_start = bool(start) and prompts[0].startswith(start)
        options = {"padding": True, "add_special_tokens": not has_start, "return_tensors": "pt"}
        if not self.has_vision:
            return self._tokenizer(prompts, **options).to(self._model.device)
        inputs = self._processor(text=prompts, images=images if images[0] else None, **options)
        return inputs.to(self._model.device, dtype=self._model.dtype)

    def _seen_size(self, inputs: Any, images: list[list["Image"]], at: int) -> tuple[int, int] | None:
        """The width and height to which the processor brought a message's first image, if it says so."""
        grids = inputs.get("image_grid_thw")  # In patches, with a row for each image of the whole batch.
        patch = getattr(getattr(self._processor, "image_processor", None), "patch_size", None)
        if grids is None or len(grids) != sum(map(len, images)) or not isinstance(patch, int):
            return None
        _, rows, columns = grids[sum(map(len, images[:at]))].tolist()
        return columns * patch, rows * patch

    def _reply(self, prompt: str, tokens: list[int], max_tokens: int) -> Reply:
        end = self._model.generation_config.eos_token_id or self._tokenizer.eos_token_id
        ends = end if isinstance(end, list) else [end]
        length = next((at for at, token in enumerate(tokens) if token in ends), len(tokens))
        is_cut_off = length >= max_tokens
        # Special tokens stay, since several dialects write boxes with them.
        text, thought = self._tokenizer.decode(tokens[:length]).strip(), None
        if prompt.rstrip().endswith(_THOUGHT_OPENS):
            text, thought = _answer_and_thought(text, is_cut_off=is_cut_off)
        return Reply(
            reply=text, reasoning=thought, finish_reason="length" if is_cut_off else "stop", output_tokens=length
        )


def _load_processor(weights: Weights, options: dict[str, Any]) -> Any:
    """One that can do without torchvision resizes with Pillow, so that installing torchvision changes no reply."""
    processor = weights.load("AutoProcessor", **options)
    needs_no_torchvision = hasattr(processor, "image_processor") and not hasattr(processor, "video_processor")
    # In transformers 4, Pillow is the default.
    if needs_no_torchvision and not options.keys() & {"backend", "use_fast"} and not is_transformers_4():
        return weights.load("AutoProcessor", backend="pil", **options)
    return processor


def _answer_and_thought(text: str, *, is_cut_off: bool) -> tuple[str, str | None]:
    """The two parts of what a model wrote after its prompt had opened a thought."""
    thought, closing_mark, answer = text.partition(_THOUGHT_CLOSES)
    if not closing_mark:
        # A model that stops by itself without closing the thought has answered inside it.
        return ("", text) if is_cut_off else (text, None)
    if is_cut_off:  # The mark tells the reader that what was cut off is the answer, and not more thinking.
        return closing_mark + answer, thought.strip()
    return answer.strip(), thought.strip()
