"""Two pretrained models, whole and in double precision. `-m pretrained -s` runs these and prints the errors."""

import pytest
import timm
import torch
import transformers
from support import Net, curvlinops_kfac, errors, randn, relative
from torch import nn

import curvlab

pytestmark = pytest.mark.pretrained
LOSS = nn.CrossEntropyLoss()


def require(found):
    print({name: f"{error:.1e}" for name, error in found.items()})
    assert max(found.values()) < 1e-10


def kfac_error(model, batches, names, matrix, **options):
    problem = curvlab.Problem(model, LOSS, batches, params=names)
    v = randn(problem.dim)
    ours = getattr(problem.at(), matrix)().kfac(**options) @ v
    return relative(
        ours, curvlinops_kfac(model, LOSS, batches, problem.layout, matrix, options.get("sharing", "expand")) @ v
    )


def resnet():
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).double().eval()
    return model, [(randn(rows, 3, 64, 64), torch.randint(1000, (rows,))) for rows in (2, 1)]


def test_resnet():
    model, batches = resnet()
    require(errors(curvlab.Problem(model, LOSS, batches), model, LOSS, batches))


def test_resnet_kfac():
    model, batches = resnet()
    for own in model.modules():
        own.inplace = False  # curvlinops' hooks need each layer's output as it was.
    names = [name for name, own in model.named_modules() if isinstance(own, nn.Conv2d | nn.Linear)]
    require(
        {
            "empirical Fisher": kfac_error(model, batches, names, "empirical_fisher"),
            "GGN of the last block": kfac_error(
                model, batches[:1], ["layer4.1.conv2", "fc"], "ggn", most_exact_outputs=1000
            ),
        }
    )


def gpt():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).double().eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    batches = []
    for texts in (
        ["The Hessian of a deep network has few large eigenvalues.", "Most are near zero."],
        ["Some are negative."],
    ):
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        labels = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
        batches.append((inputs, nn.functional.pad(labels[:, 1:], (0, 1), value=-100)))
    return model, batches


def test_gpt():
    model, batches = gpt()
    require(errors(curvlab.Problem(model, LOSS, batches), model, LOSS, batches))


def test_gpt_kfac():
    """curvlinops takes only `nn.Linear`, with no padding. So its model has those in place of GPT-2's transposed layers."""
    model, batches = gpt()
    inputs, labels = batches[0][0]["input_ids"][:, :4], batches[0][1][:, :4]
    problem = curvlab.Problem(model, LOSS, (inputs, labels), params=["transformer.h.*.c_*"])
    v = problem.split(randn(problem.dim))
    ours = problem.split(problem.at().empirical_fisher().kfac() @ torch.cat([x.flatten() for x in v.values()]))

    for name in {name.rpartition(".")[0] for name in v}:
        layer = model.get_submodule(name)
        linear = nn.Linear(*layer.weight.shape, dtype=torch.float64)
        linear.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
        model.set_submodule(name, linear)
    wrapped = Net(lambda net, ids: net.gpt(ids).logits.mT, gpt=model)
    theirs = curvlinops_kfac(wrapped, LOSS, [(inputs, labels)], [f"gpt.{name}" for name in v], "empirical_fisher")
    expected = theirs @ torch.cat([x.t().flatten() for x in v.values()])
    require({"empirical Fisher": relative(torch.cat([x.t().flatten() for x in ours.values()]), expected)})
