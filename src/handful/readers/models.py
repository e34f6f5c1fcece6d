"""Pretrained models from Hugging Face, which need the `models` extra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SIDE = 256  # pictures reach an image model's own resizing with a shorter side of at least this


def load_part(loader: str, name: str) -> Any:
    """What the transformers class `loader`, such as "AutoTokenizer", loads from a hub name or a folder."""
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError as error:
        raise InputError(f"a pretrained model needs {error.name}: pip install 'handful[models]'") from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the model {name}: {cause}") from None


def load_model(name: str) -> Any:
    """The model with this hub name or in this folder, in float32 and in eval mode."""
    return load_part("AutoModel", name).float().eval()


def model_version(name: str) -> str:
    """Text that changes when the model does: a hub name, or a folder with the state of its files."""
    if not Path(name).is_dir():
        return name
    files = sorted(path for path in Path(name).resolve().iterdir() if path.is_file())
    return repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])


def image_embedder(name: str) -> Callable[[Sequence[Image]], np.ndarray]:
    """A function from RGB pictures to one float32 row each."""
    model = load_model(name)
    model = getattr(model, "vision_model", model)  # CLIP and its kin also have a text tower
    if model.main_input_name != "pixel_values":
        raise InputError(f"{name} is not an image model; try facebook/dinov2-small")
    processor = load_part("AutoImageProcessor", name)

    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device)

    def embed(pictures: Sequence[Image]) -> np.ndarray:
        pixels = processor(images=list(pictures), return_tensors="pt")["pixel_values"]
        with torch.inference_mode():
            output = model(pixel_values=pixels.to(device))
        # A plain ViT checkpoint has no pooler, so transformers fills one with random weights.
        pooled = None if model.config.model_type in ("vit", "deit") else output.get("pooler_output")
        rows = output.last_hidden_state[:, 0] if pooled is None else pooled
        return rows.flatten(1).cpu().numpy()

    return embed
