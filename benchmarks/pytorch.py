"""PyTorch programs on the device "teletensor", beside the same programs in local PyTorch."""

import copy

import torch
import transformers

import teletensor.torch
from benchmarks import systems
from benchmarks.timing import OURS, check, race

LOCAL = "local PyTorch"
TOKENS = 30


def _decoding(places, repeats):
    """distilgpt2's architecture. Random weights take as long as trained ones, and need no download."""
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).eval()
    prompt = torch.randint(model.config.vocab_size, (1, 8))

    def decoder(place):
        there, ids = copy.deepcopy(model).to(place), prompt.to(place)
        options = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "do_sample": False, "pad_token_id": 0}
        return lambda: there.generate(ids, attention_mask=torch.ones_like(ids), **options).cpu()

    runs = {system: decoder(place) for system, place in places.items()}
    check(runs[OURS](), runs[LOCAL]())
    return race("PyTorch device: a token of distilgpt2", runs, repeats, per=TOKENS, pause=0.2)


def _trainer(model, loss_of, batch, place, steps, backend=None):
    model, batch = copy.deepcopy(model).to(place), [t.to(place) for t in batch]
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    loss_of = torch.compile(loss_of, backend=backend) if backend else loss_of

    def train():
        for _ in range(steps):
            optimizer.zero_grad()
            loss = loss_of(model, *batch)
            loss.backward()
            optimizer.step()
        return loss.item()

    return train


def _resnet(places, repeats):
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = transformers.ResNetForImageClassification(config)
    batch = torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))
    runs = {
        system: _trainer(model, lambda model, x, y: model(x, labels=y).loss, batch, place, 2)
        for system, place in places.items()
    }
    check(runs[OURS](), runs[LOCAL](), 1e-2)
    return race("PyTorch device: ResNet-18 training step", runs, repeats, per=2, pause=0.2)


def _perceptron(places, repeats, steps=200):
    def loss_of(model, x, y):
        return torch.nn.functional.cross_entropy(model(x), y)

    model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))
    batch = torch.randn(64, 64), torch.randint(10, (64,))
    runs = {
        OURS: _trainer(model, loss_of, batch, places[OURS], steps, "teletensor"),
        f"{OURS}, not compiled": _trainer(model, loss_of, batch, places[OURS], steps),
        f"{LOCAL}, compiled": _trainer(model, loss_of, batch, places[LOCAL], steps, "inductor"),
        LOCAL: _trainer(model, loss_of, batch, places[LOCAL], steps),
    }
    losses = [run() for run in runs.values()]
    check(losses, losses[-1], 1e-3)
    return race("PyTorch device: compiled 64-128-10 step", runs, repeats, unit="µs", per=steps, pause=0.2)


def _autocast(places, repeats):
    def loss_of(model, ids):
        with torch.autocast(ids.device.type, torch.bfloat16):
            return model(ids, labels=ids).loss

    dropouts = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)  # So that the losses can be compared.
    words = {"vocab_size": 1024, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(n_layer=2, n_embd=256, n_head=4, **words, **dropouts)
    model, batch = transformers.GPT2LMHeadModel(config), [torch.randint(1024, (8, 128))]
    runs = {system: _trainer(model, loss_of, batch, place, 2) for system, place in places.items()}
    check(runs[OURS](), runs[LOCAL](), 1e-2)
    return race("PyTorch device: autocast training step", runs, repeats, per=2, pause=0.2)


def _speech(places, repeats, frames=200, size=16, letters=40):
    def loss_of(model, x, targets):
        logs = model.head(model.lstm(x)[0]).log_softmax(-1)
        return torch.nn.functional.ctc_loss(logs, targets, [frames] * size, [letters] * size)

    layers = {"lstm": torch.nn.LSTM(80, 256, 2, bidirectional=True), "head": torch.nn.Linear(512, 32)}
    model, batch = torch.nn.ModuleDict(layers), (torch.randn(frames, size, 80), torch.randint(1, 32, (size, letters)))
    runs = {system: _trainer(model, loss_of, batch, place, 2) for system, place in places.items()}
    check(runs[OURS](), runs[LOCAL](), 1e-3)
    return race("PyTorch device: LSTM and CTC step", runs, repeats, per=2, pause=0.2)


def _small_op(places, repeats, count=10_000):
    def chain(place):
        y = torch.zeros(16, device=place)
        for _ in range(count):
            y = y + 1
        return y.cpu()

    runs = {system: lambda place=place: chain(place) for system, place in places.items()}
    check(runs[OURS](), count)
    return race("PyTorch device: small dependent op", runs, repeats, unit="µs", per=count)


def run(device, repeats):
    device = "torch-cpu" if device == "cpu" else device
    torch.backends.cudnn.allow_tf32 = False
    with systems.teletensor(device) as system:
        ours = teletensor.torch.device(system.session.device())
        places = {OURS: ours, LOCAL: device if device.startswith("cuda") else "cpu"}
        for workload, more in [
            (_small_op, 3),
            (_perceptron, 3),
            (_decoding, 1),
            (_resnet, 1),
            (_autocast, 1),
            (_speech, 1),
        ]:
            torch.manual_seed(0)
            yield from workload(places, more * repeats)
