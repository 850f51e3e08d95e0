"""Synthetic checkpoints: real architectures and processors, a few units wide, with random weights."""

from pathlib import Path

import pytest

from groundscore.models.local.weights import is_transformers_4

QWEN_IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
THINKS = "<think>\n"
THINKS_UNLESS_TOLD = "{% if enable_thinking is false %}<think></think>{% else %}<think>\n{% endif %}"

_MARKS = [
    "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>",
    "<|video_pad|>", "<|begin_of_image|>", "<|end_of_image|>", "<|image|>", "<|video|>", "<|begin_of_video|>",
    "<|end_of_video|>", "<img>", "</img>", "<IMG_CONTEXT>", "<video>",
]  # fmt: skip


def chat_template(image=QWEN_IMAGE, opening=""):
    """`opening` is what the template writes at the start of the model's own turn."""
    return (
        "{% for turn in messages %}<|im_start|>{{ turn.role }} {% for part in turn.content %}"
        "{% if part.type == 'image' %}" + image + "{% else %}{{ part.text }}{% endif %}"
        "{% endfor %}<|im_end|>{% endfor %}<|im_start|>assistant " + opening + "{{ '' }}"
    )


def _tokenizer(phrases):
    """One token for each byte, mark and phrase."""
    import transformers
    from tokenizers import Tokenizer, decoders, models
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = [*sorted(ByteLevel.alphabet()), *_MARKS]
    for_internvl = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    }
    vocabulary = {token: at for at, token in enumerate(tokens)}
    special = {"eos_token": "<|im_end|>", "extra_special_tokens": for_internvl}
    if is_transformers_4():
        inner = Tokenizer(models.BPE(vocabulary, []))
        inner.pre_tokenizer, inner.decoder = ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        tokenizer = transformers.Qwen2TokenizerFast(tokenizer_object=inner, **special)
    else:
        tokenizer = transformers.Qwen2Tokenizer(vocab=vocabulary, merges=[], **special)
    tokenizer.add_tokens(_MARKS, special_tokens=True)
    tokenizer.add_tokens(list(phrases))
    return tokenizer


def _text_config(tokenizer, **more):
    return {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "initializer_range": 0.3,  # Large enough for the reply to depend on the whole prompt.
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        **more,
    }


def _rope():
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3]}
    return {"rope_scaling": rope} if is_transformers_4() else {"rope_parameters": rope | {"rope_theta": 10000.0}}


def _qwen(family, tokenizer, opening):
    import transformers

    vision = {"depth": 1, "num_heads": 2, "hidden_size": 32}
    wider = {"intermediate_size": 32, "out_hidden_size": 32}
    name, patch, vision = {
        "qwen2_vl": ("Qwen2VL", 14, vision | {"embed_dim": 32}),
        "qwen2_5_vl": ("Qwen2_5_VL", 14, vision | wider | {"fullatt_block_indexes": [0]}),
        "qwen3_vl": ("Qwen3VL", 16, vision | wider | {"deepstack_visual_indexes": [0]}),
    }[family]
    is_third = family == "qwen3_vl"
    token = tokenizer.convert_tokens_to_ids
    config = getattr(transformers, f"{name}Config")(
        text_config=_text_config(tokenizer, **_rope(), **({"head_dim": 16} if is_third else {})),
        vision_config=vision,
        image_token_id=token("<|image_pad|>"),
        video_token_id=token("<|video_pad|>"),
        vision_start_token_id=token("<|vision_start|>"),
        vision_end_token_id=token("<|vision_end|>"),
    )
    processor = getattr(transformers, f"{name}Processor")(
        image_processor=transformers.Qwen2VLImageProcessor(patch_size=patch),
        video_processor=transformers.Qwen3VLVideoProcessor() if is_third else transformers.Qwen2VLVideoProcessor(),
        tokenizer=tokenizer,
        chat_template=chat_template(opening=opening),
    )
    return config, processor


def _glm(tokenizer, opening):
    import transformers

    token = tokenizer.convert_tokens_to_ids
    config = transformers.Glm4vConfig(
        text_config=_text_config(tokenizer, **_rope()),
        vision_config={"depth": 1, "num_heads": 2, "hidden_size": 32, "intermediate_size": 32, "out_hidden_size": 32},
        image_token_id=token("<|image|>"),
        video_token_id=token("<|video|>"),
        image_start_token_id=token("<|begin_of_image|>"),
        image_end_token_id=token("<|end_of_image|>"),
        video_start_token_id=token("<|begin_of_video|>"),
        video_end_token_id=token("<|end_of_video|>"),
    )
    processor = transformers.Glm4vProcessor(
        image_processor=transformers.Glm4vImageProcessor(),
        video_processor=transformers.Glm4vVideoProcessor(),
        tokenizer=tokenizer,
        chat_template=chat_template("<|begin_of_image|><|image|><|end_of_image|>", opening),
    )
    return config, processor


def _internvl(tokenizer, opening):
    import transformers

    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.InternVLConfig(
        text_config=_text_config(tokenizer, model_type="qwen2"),
        vision_config=vision | {"image_size": [56, 56]},
        image_token_id=tokenizer.convert_tokens_to_ids("<IMG_CONTEXT>"),
        image_seq_length=4,
    )
    processor = transformers.InternVLProcessor(
        image_processor=transformers.GotOcr2ImageProcessor(size={"height": 56, "width": 56}),
        video_processor=transformers.InternVLVideoProcessor(),
        tokenizer=tokenizer,
        image_seq_length=4,
        chat_template=chat_template("<IMG_CONTEXT>", opening),
    )
    return config, processor


def write_vlm(folder, family="qwen2_5_vl", *, opening="", says=(), is_tied=False, **generation):
    """`says` makes it write these phrases, a token each, whatever it is asked. `generation` is its sampling."""
    import torch
    import transformers

    tokenizer = _tokenizer(says)
    if family == "glm4v":
        config, processor = _glm(tokenizer, opening)
    elif family == "internvl":
        config, processor = _internvl(tokenizer, opening)
    else:
        config, processor = _qwen(family, tokenizer, opening)
    config.tie_word_embeddings = is_tied
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    if says:
        # Each longer run of the phrases is favoured more, so the next one always wins.
        script = [*tokenizer.convert_tokens_to_ids(list(says)), tokenizer.eos_token_id]
        generation["sequence_bias"] = [[script[:length], 1000.0 * length] for length in range(1, len(script) + 1)]
    model.generation_config = transformers.GenerationConfig(
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        # Random weights would write these, and a trained model does not.
        suppress_tokens=tokenizer.convert_tokens_to_ids(_MARKS[3:]),
        **generation,
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return Path(folder)


def _sam3_vision():
    if is_transformers_4():
        pytest.skip("SAM 3 needs transformers 5")
    backbone = {
        "model_type": "sam3_vit_model",
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "image_size": 224,
        "pretrain_image_size": 224,
        "window_size": 8,
        "global_attn_indexes": [1],
    }
    return {
        "model_type": "sam3_vision_model",
        "backbone_config": backbone,
        "fpn_hidden_size": 32,
        "backbone_feature_sizes": [[64, 64], [32, 32], [16, 16]],
    }


_SAM_DECODER = {"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 32}


def _sam3_tracker():
    return {
        "vision_config": _sam3_vision(),
        "prompt_encoder_config": {"hidden_size": 32, "image_size": 224},
        "mask_decoder_config": _SAM_DECODER,
    }


def _save_segmenter(folder, model, processor):
    import torch

    # With the usual small weights, its masks would hardly depend on the prompt.
    torch.manual_seed(0)
    for name, weight in model.state_dict().items():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.2)
        elif name.endswith("bias"):
            torch.nn.init.zeros_(weight)
    # Otherwise transformers 5.27 writes a whole SAM 3 with the prefix `tracker_model.` twice.
    model.save_pretrained(folder, save_original_format=False)
    processor.save_pretrained(folder)
    return Path(folder)


def write_sam(folder):
    import transformers

    vision = {"hidden_size": 32, "mlp_dim": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.SamConfig(
        vision_config=vision | {"output_channels": 32, "num_pos_feats": 16, "global_attn_indexes": []},
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config=_SAM_DECODER,
    )
    with_pillow = transformers.SamImageProcessor if is_transformers_4() else transformers.SamImageProcessorPil
    processor = transformers.SamProcessor(with_pillow())
    return _save_segmenter(folder, transformers.SamModel(config), processor)


def _sam3_processor():
    import transformers

    return transformers.Sam3TrackerProcessor(transformers.Sam3ImageProcessor(size={"height": 224, "width": 224}))


def write_sam3(folder):
    """SAM 3's tracker for images, alone."""
    import transformers

    settings = _sam3_tracker()
    model = transformers.Sam3TrackerModel(transformers.Sam3TrackerConfig(**settings))
    return _save_segmenter(folder, model, _sam3_processor())


def write_sam3_tracker_video(folder):
    import transformers

    settings = _sam3_tracker()
    config = transformers.Sam3TrackerVideoConfig(**settings, image_size=224)
    return _save_segmenter(folder, transformers.Sam3TrackerVideoModel(config), _sam3_processor())


def write_sam3_video(folder):
    """The whole of SAM 3: a detector, and a tracker that shares its backbone."""
    import transformers

    small = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    detector = {
        "vision_config": _sam3_vision(),
        "text_config": small | {"num_hidden_layers": 1, "projection_dim": 32},
        "geometry_encoder_config": small | {"num_layers": 1},
        "detr_encoder_config": small | {"num_layers": 1},
        "detr_decoder_config": small | {"num_layers": 1},
        "mask_decoder_config": {"hidden_size": 32, "num_attention_heads": 2},
    }
    config = transformers.Sam3VideoConfig(
        detector_config=detector, tracker_config=_sam3_tracker() | {"image_size": 224}
    )
    return _save_segmenter(folder, transformers.Sam3VideoModel(config), _sam3_processor())
