"""Small versions of the models that people study: loss, gradient, H·v and G·v against PyTorch, in uneven batches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import peft
import pytest
import timm
import torch
import torchvision
import transformers
from support import assert_matches_torch
from torch import Tensor, nn
from torch.nn import functional as F

CLASSES, VOCABULARY = 3, 11
Batches = list[tuple[Any, Tensor]]


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding="same", padding_mode="reflect"), nn.GroupNorm(2, 4), nn.SiLU()
        )
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 6, 3, padding=1), nn.InstanceNorm2d(6), nn.ELU())
        self.bottom = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(6, 6, 1), nn.Upsample(scale_factor=2, mode="bilinear"))
        self.up, self.head = nn.ConvTranspose2d(12, 4, 3, 2, 1, output_padding=1), nn.Conv2d(8, CLASSES, 1)

    def forward(self, image: Tensor) -> Tensor:
        top = self.top(image)
        middle = self.middle(top)
        return self.head(torch.cat([top, F.leaky_relu(self.up(torch.cat([middle, self.bottom(middle)], 1)))], 1))


class Recurrent(nn.Module):
    def __init__(self, kind: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.tokens, self.head = nn.Embedding(VOCABULARY, 3, padding_idx=0), nn.Linear(8, VOCABULARY)
        self.layers = kind(3, 4, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.head(self.layers(self.tokens(input_ids * attention_mask))[0])


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.head = nn.Embedding(VOCABULARY, 8), nn.Linear(8, VOCABULARY)
        self.transformer = nn.Transformer(8, 2, 1, 1, 12, batch_first=True)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        x, padding = self.tokens(input_ids), attention_mask == 0
        causal = nn.Transformer.generate_square_subsequent_mask(x.shape[1], dtype=x.dtype)
        masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding, "tgt_mask": causal}
        return self.head(self.transformer(x, x.flip(1), tgt_is_causal=True, **masks))


def resnet() -> nn.Module:
    widths = {"channels": (4, 4, 6, 6), "stem_width": 4, "stem_type": "deep"}
    return timm.models.ResNet(timm.models.resnet.BasicBlock, (1, 1, 1, 1), num_classes=CLASSES, **widths)


def mobilenet() -> nn.Module:
    block = partial(torchvision.models.mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1.0)
    blocks = [block(8, 3, 8, 8, True, "RE", 2), block(8, 5, 16, 8, True, "HS", 1)]
    return torchvision.models.MobileNetV3(blocks, last_channel=8, num_classes=CLASSES)


def gpt2(**options: Any) -> nn.Module:
    sizes = {"n_embd": 8, "n_layer": 2, "n_head": 2, "n_positions": 8, "bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=VOCABULARY, **sizes, **options))


SIZES = {"vocab_size": VOCABULARY, "hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2}


def bert() -> nn.Module:
    return transformers.BertForMaskedLM(
        transformers.BertConfig(num_hidden_layers=2, max_position_embeddings=8, **SIZES)
    )


def llama() -> nn.Module:
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=2, num_key_value_heads=1, **SIZES))


def lora() -> nn.Module:
    return peft.get_peft_model(gpt2(), peft.LoraConfig(r=2, fan_in_fan_out=True, task_type="CAUSAL_LM"))


def images(side: int, labels: tuple[int, ...] = ()) -> Batches:
    return [(torch.randn(rows, 3, side, side).double(), torch.randint(CLASSES, (rows, *labels))) for rows in (3, 1, 2)]


def texts() -> Batches:
    """Batches of two lengths, with padded rows."""
    batches = []
    for lengths in [5, 3, 4], [7], [5, 2]:
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        tokens, labels = torch.randint(VOCABULARY, (2, *mask.shape))
        batches.append(({"input_ids": tokens, "attention_mask": mask.long()}, labels.where(mask, -100)))
    return batches


EXACT, CASTS_TO_SINGLE = 1e-10, 1e-5
CASES = {
    "resnet": (resnet, partial(images, 33), 1, EXACT),
    "mobilenet_v3": (mobilenet, partial(images, 12), 1, EXACT),
    "convnext": (
        partial(timm.models.ConvNeXt, depths=(1, 1, 1, 1), dims=(4, 4, 6, 6), num_classes=CLASSES),
        partial(images, 32),
        1,
        EXACT,
    ),
    "vit": (
        partial(timm.models.VisionTransformer, 8, 4, embed_dim=8, depth=2, num_heads=2, num_classes=CLASSES),
        partial(images, 8),
        1,
        EXACT,
    ),
    "swin": (
        partial(torchvision.models.SwinTransformer, [2, 2], 4, [2, 1], [2, 2], [2, 2], num_classes=CLASSES),
        partial(images, 8),
        1,
        EXACT,
    ),
    "unet": (UNet, partial(images, 8, (8, 8)), 1, EXACT),
    "lstm": (partial(Recurrent, nn.LSTM), texts, -1, EXACT),
    "gru": (partial(Recurrent, nn.GRU), texts, -1, EXACT),
    "transformer": (Translator, texts, -1, EXACT),
    "gpt2": (gpt2, texts, -1, EXACT),
    "gpt2_eager": (partial(gpt2, attn_implementation="eager"), texts, -1, EXACT),
    "bert": (bert, texts, -1, EXACT),
    "llama": (llama, texts, -1, CASTS_TO_SINGLE),
    "lora": (lora, texts, -1, EXACT),
}


def hardsigmoid(x: Tensor, inplace: bool = False) -> Tensor:
    """PyTorch's has no double backward, so its answers come from the definition. The export has the operator."""
    return torch.ops.aten.hardsigmoid(x) if torch.compiler.is_exporting() else F.relu6(x + 3) / 6


@pytest.mark.parametrize("name", CASES)
def test_architecture(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(F, "hardsigmoid", hardsigmoid)
    torch.manual_seed(0)
    build, batches, class_axis, tolerance = CASES[name]
    model = build().double().eval()
    # Fresh models have gains of zero and plain statistics, which would hide whole branches.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
        for own, buffer in model.named_buffers():
            if "running_" in own:
                buffer += 0.2 * torch.rand_like(buffer)
    assert_matches_torch(model, nn.CrossEntropyLoss(), batches(), tolerance=tolerance, class_axis=class_axis)
