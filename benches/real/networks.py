"""The real models, from configurations and with random weights, each with one batch."""

from collections.abc import Callable
from dataclasses import dataclass

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock


@dataclass
class Subject:
    """A model in evaluation mode, whose loss is the mean cross-entropy over classes on the last axis."""

    model: nn.Module
    inputs: Tensor
    targets: Tensor


class CifarResNet(nn.Module):
    """ResNet-20, under torchvision's names."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = self.stage(16, 16), self.stage(16, 32), self.stage(32, 64)
        self.fc = nn.Linear(64, 10)

    @staticmethod
    def stage(inputs: int, width: int) -> nn.Module:
        shortcut = nn.Sequential(nn.Conv2d(inputs, width, 1, stride=2, bias=False), nn.BatchNorm2d(width))
        first = BasicBlock(width, width) if inputs == width else BasicBlock(inputs, width, 2, shortcut)
        return nn.Sequential(first, BasicBlock(width, width), BasicBlock(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(x)).relu()))).mean((2, 3)))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(32, 128, batch_first=True), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0][:, -1])


def classifier(model: nn.Module, classes: int, *shape: int) -> Subject:
    return Subject(model.eval(), torch.randn(shape), torch.randint(classes, shape[:1]))


def gpt(width: int, layers: int, heads: int, tokens: int, *shape: int) -> Subject:
    sizes = {"n_embd": width, "n_layer": layers, "n_head": heads, "vocab_size": tokens, "n_positions": shape[1]}
    config = transformers.GPT2Config(**sizes, use_cache=False, attn_implementation="eager")
    return Subject(transformers.GPT2LMHeadModel(config).eval(), *torch.randint(tokens, (2, *shape)))


def bert() -> Subject:
    sizes = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 1024}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes, attn_implementation="eager"))
    return Subject(model.eval(), torch.randint(30522, (8, 128)), torch.randint(2, (8,)))


class Gate(nn.Module):
    """The hard sigmoid, in a form that has a second derivative in PyTorch."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.relu6(x + 3) / 6


def mobilenet() -> Subject:
    model = timm.create_model("mobilenetv3_small_100")
    for module in [module for module in model.modules() if hasattr(module, "gate")]:
        module.gate = Gate()
    return classifier(model, 1000, 8, 3, 224, 224)


def vit() -> Subject:
    # PyTorch's fused attention has no second derivative.
    timm.layers.set_fused_attn(False)
    return classifier(timm.create_model("vit_tiny_patch16_224"), 1000, 8, 3, 224, 224)


SUBJECTS: dict[str, Callable[[], Subject]] = {
    "resnet20": lambda: classifier(CifarResNet(), 10, 64, 3, 32, 32),
    "resnet18": lambda: classifier(torchvision.models.resnet18(), 1000, 8, 3, 224, 224),
    "gpt_small": lambda: gpt(128, 4, 4, 1024, 32, 64),
    "distilgpt2": lambda: gpt(768, 6, 12, 50257, 4, 128),
    "vit_tiny": vit,
    "bert_mini": bert,
    "mobilenetv3": mobilenet,
    "lstm": lambda: classifier(Recurrent(), 10, 64, 100, 32),
}
