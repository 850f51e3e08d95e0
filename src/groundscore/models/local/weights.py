"""Pretrained weights by hub name or folder: what identifies them, and where they run."""

import os
from dataclasses import dataclass
from typing import Any

from groundscore.core.errors import InputError, first_few, plural, require_extra
from groundscore.core.hashing import digest
from groundscore.files import paths
from groundscore.files.inputs import Files

DEFAULT_SAM = "facebook/sam-vit-base"
DEFAULT_FEATURES = "facebook/dinov2-small"


@dataclass(frozen=True)
class Weights:
    name: str
    revision: str | None  # The hub's commit; None for a folder.
    identity: str

    @classmethod
    def find(cls, name: str, revision: str | None, files: Files) -> "Weights":
        """A hub model that is already downloaded is used at that revision, so a run needs no network."""
        require_extra("local", "torch", "transformers", feature=f'the local model "{name}"')
        folder = files.absolute(name)
        if files.is_file(f"{folder}/config.json"):
            names = [name for name in files.list(folder) if not name.endswith("/")]
            return cls(folder, None, digest({name: files.digest(f"{folder}/{name}") for name in names}))
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        try:
            config = try_to_load_from_cache(name, "config.json", revision=revision)
            config = config if isinstance(config, str) else hf_hub_download(name, "config.json", revision=revision)
        except Exception as error:  # The hub's client raises many types for a name that it cannot resolve.
            raise InputError(
                f'"{name}" is neither a folder with a config.json nor a model that the Hugging Face hub serves here '
                f"({type(error).__name__}). Check the name, and that you may download it."
            ) from error
        snapshot = paths.parent(paths.resolve(config))
        # Through `files`, so that downloading a newer revision is noticed.
        if files.is_file(pointer := f"{paths.parent(paths.parent(snapshot))}/refs/{revision or 'main'}"):
            files.digest(pointer)
        return cls(name, paths.name(snapshot), digest(name, paths.name(snapshot)))

    def model_type(self) -> str:
        """The architecture that its config.json names. Reading it runs none of the checkpoint's code."""
        import transformers

        config, _ = transformers.PretrainedConfig.get_config_dict(self.name, revision=self.revision)
        return str(config.get("model_type"))

    def load(self, class_name: str, **options: Any) -> Any:
        """A model or a processor, by one of transformers' classes. A model must find every weight that it needs."""
        if "Model" not in class_name:
            return self._from_pretrained(class_name, options)
        # Left alone, transformers fills missing weights with random numbers, and names mismatched ones only in its log.
        reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
        model, report = self._from_pretrained(class_name, options | reporting)
        faults = {  # Since transformers 5, a mismatched weight comes with its two shapes.
            "missing": sorted(report["missing_keys"]),
            "of the wrong shape": sorted(key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]),
        }
        for fault, names in faults.items():
            if names:
                raise InputError(
                    f'"{self.name}" has {plural(len(names), "weight")} {fault} for {type(model).__name__} '
                    f"({first_few(names, 3)}), so it would answer at random. "
                    "Use a whole checkpoint that was saved for this architecture."
                )
        return model

    def _from_pretrained(self, class_name: str, options: dict[str, Any]) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if not hasattr(transformers, class_name):
            raise InputError(
                f'"{self.name}" needs {class_name}, which transformers {transformers.__version__} lacks. Upgrade it.'
            )
        # Unless it is told, transformers asks on the terminal whether to run a checkpoint's code.
        options = {"trust_remote_code": False} | options
        try:
            return getattr(transformers, class_name).from_pretrained(self.name, revision=self.revision, **options)
        except Exception as error:  # Each format's reader has its own types, and so may a checkpoint's code.
            reason = " ".join(str(error).split())
            for module in ("torchvision", "accelerate"):
                if module in reason.lower():
                    require_extra("local", module, feature=f'"{self.name}" uses {module}, which is not installed. It')
            if "trust_remote_code" in reason and not options["trust_remote_code"]:
                raise InputError(
                    f'"{self.name}" needs to run code from its own repository. Only the kind transformers allows that: '
                    "read the code, and then set `trust_remote_code = true`."
                ) from error
            raise InputError(f'"{self.name}" cannot be loaded by {class_name}: {reason[:400]}') from error


def is_transformers_4() -> bool:
    import transformers

    return str(transformers.__version__).startswith("4.")


def choose_device(named: str | None) -> str:
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return named or str(accelerator or "cpu")
