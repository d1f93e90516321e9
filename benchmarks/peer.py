"""transformers' ViViT on PyTorch."""

import timeit
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.shapes import Contender, Shape, Work, flop_rate

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def describe() -> tuple[str, str]:
    """The kind of device, and what runs on it."""
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else f"{torch.get_num_threads()} CPU threads"
    return DEVICE, f"{name}, torch {torch.__version__}, transformers {transformers.__version__}"


def write_random_weights(shape: Shape, folder: Path) -> None:
    config = transformers.VivitConfig(
        image_size=shape.size,
        num_frames=shape.frames,
        hidden_size=shape.width,
        num_hidden_layers=shape.depth,
        num_attention_heads=shape.heads,
        intermediate_size=4 * shape.width,
        hidden_act=shape.activation,
        id2label={0: "safe", 1: "risky"},
    )
    torch.manual_seed(0)
    model = transformers.VivitForVideoClassification(config)
    # They start at zero, which would hide a difference in the order of tokens.
    torch.nn.init.normal_(model.vivit.embeddings.position_embeddings, std=0.02)
    model.save_pretrained(folder)


def _load(work: Work, attention: str) -> torch.nn.Module:
    model = transformers.VivitForVideoClassification.from_pretrained(work.weights, attn_implementation=attention)
    return model.to(DEVICE).train(work.train)


def _pixels(clips: torch.Tensor) -> torch.Tensor:
    return clips.to(DEVICE, non_blocking=True).permute(0, 1, 4, 2, 3).float() / 127.5 - 1


def logits(work: Work) -> np.ndarray:
    """Of the first clip, in float32."""
    torch.backends.cudnn.allow_tf32 = False
    with torch.inference_mode():
        return _load(work, "sdpa")(_pixels(torch.from_numpy(work.batch()[0][:1]))).logits.cpu().numpy()


def peak_flop_rate(dtype: str, size: int) -> float:
    matrix = torch.randn(size, size, device=DEVICE, dtype=getattr(torch, dtype))
    return flop_rate(lambda: float((matrix @ matrix)[0, 0]), size)


def _wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def _fastest_attention(work: Work) -> list[SDPBackend]:
    """A card has several fused kernels, and PyTorch's own choice is not always the quickest."""
    if DEVICE != "cuda":
        return [SDPBackend.FLASH_ATTENTION]
    size = (work.clips, work.shape.heads, work.shape.tokens, work.shape.width // work.shape.heads)
    heads = torch.randn(size, device=DEVICE, dtype=torch.bfloat16, requires_grad=True)

    def attend(backend: SDPBackend) -> None:
        with sdpa_kernel(backend):
            attended = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
        if work.train:
            attended.backward(heads.detach())
        _wait()

    kernels = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
    return [min(kernels, key=lambda backend: min(timeit.repeat(lambda: attend(backend), number=1)))]


def _compile_model(model: torch.nn.Module) -> None:
    """On a GPU the blocks are compiled separately: they share one graph, where the whole model takes minutes."""
    blocks = [module for module in model.modules() if type(module).__name__ == "VivitLayer"]
    assert blocks
    for module in blocks if DEVICE == "cuda" else [model]:
        module.compile()


def contender(work: Work, attention: str, compiled: bool, micro_batch: int) -> Contender:
    kernel, model = _fastest_attention(work), _load(work, attention)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, weight_decay=0.01, fused=True)
    if compiled:
        _compile_model(model)
    clips, labels = (torch.from_numpy(array) for array in work.batch())
    labels = labels.to(DEVICE)
    if DEVICE == "cuda":
        clips = clips.pin_memory()

    def logits_of(part: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=work.dtype == "bfloat16"), sdpa_kernel(kernel):
            return model(_pixels(part)).logits.float()

    def train() -> None:
        for part, truth in zip(clips.split(micro_batch), labels.split(micro_batch), strict=True):
            log_p = -torch.nn.functional.cross_entropy(logits_of(part), truth, reduction="none")
            (-(0.4 + 0.2 * truth) * (1 - log_p.exp()).clamp(min=1e-12) ** 1.6 * log_p).sum().div(work.clips).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    @torch.inference_mode()
    def infer() -> torch.Tensor:
        return logits_of(clips)

    return Contender(train if work.train else infer, _wait, lambda: torch.cuda.max_memory_allocated() or None)
