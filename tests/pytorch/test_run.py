"""`teletensor run`, with scripts that were written for CUDA."""

import re
import signal
import subprocess
import sys

import pytest
import tokenizers
import transformers

from tests.support.pages import ROOT
from tests.support.servers import clean_environment

SCRIPT = """
import sys, torch
from torch import nn
import neighbour

assert torch.cuda.is_available() and torch.cuda.device_count() == 1 and __name__ == "__main__"
device = torch.device("cuda:0")
torch.cuda.set_device(0)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1)).cuda()
assert model.to(device).to("cuda")[0].weight.is_cuda
x = torch.randn(64, 2, device="cuda", generator=torch.Generator("cuda").manual_seed(1))
assert x.to("cuda") is x and x.cuda() is x and x.to(0) is x and x.new_zeros(1, device=device).device == x.device
assert torch.ones(1, pin_memory=True).pin_memory().cuda(non_blocking=True).device == x.device
with torch.device("cuda"):
    assert torch.zeros(1).device == nn.Linear(1, 1).weight.device == x.device
y = torch.tensor([1.0, -2.0], device=device) @ x.T

optimizer, scaler = torch.optim.Adam(model.parameters(), 0.05), torch.amp.GradScaler()
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()
for step in range(60):
    with torch.autocast("cuda"), torch.cuda.stream(torch.cuda.Stream()):
        out = model(x)[:, 0]
        loss = nn.functional.mse_loss(out, y)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
end.record()
torch.cuda.synchronize()
torch.cuda.empty_cache()
assert out.dtype is torch.float16 and scaler.is_enabled() and loss < 0.1 and start.elapsed_time(end) > 0
free, total = torch.cuda.mem_get_info()
assert 0 < torch.cuda.memory_allocated() <= total - free and torch.cuda.get_device_properties(0).total_memory == total
torch.ones(2**22, device="cuda").sort()[0][0].item()
peak = torch.cuda.max_memory_allocated()
torch.cuda.reset_peak_memory_stats()
assert torch.cuda.memory_allocated() <= torch.cuda.max_memory_allocated() < peak - 2**24

state = torch.cuda.get_rng_state()
first = torch.rand(3, device="cuda")
torch.cuda.set_rng_state(state)
assert torch.equal(first, torch.rand_like(first))
torch.save(model.cpu().state_dict(), "model.pt")
assert torch.load("model.pt", map_location="cuda")["0.bias"].device == x.device
assert torch.compile(lambda x: x.sin() + torch.ones(2, device="cuda"))(x).device == x.device
try:
    x.to("cuda:1")
except ValueError as error:
    print(error, file=sys.stderr)
print(sys.argv[1:], neighbour.NAME, torch.cuda.get_device_name().split()[0])
sys.exit(7)
"""


@pytest.fixture
def run(server, tmp_path):
    def start(*words, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text)
        command = [sys.executable, "-m", "teletensor._cli", "run", "--address", server.address, *words]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            command, cwd=tmp_path, env=clean_environment(TELETENSOR_FALLBACK="raise"), text=True, **pipes
        )

    return start


def test_a_script_for_cuda_runs_with_its_arguments_output_and_status(run):
    process = run("train.py", "--epochs", "3", "--address", "x", "-m", train=SCRIPT, neighbour="NAME = 'next door'")
    out, errors = process.communicate()
    assert out.startswith("['--epochs', '3', '--address', 'x', '-m'] next door "), errors
    assert "there is no cuda:1" in errors and process.returncode == 7


def test_a_module_fails_with_its_traceback(run):
    process = run(
        "-m", "job", "a", job="import sys, torch\nprint(sys.argv[1:])\ntorch.ones(2).cuda() + torch.ones(3).cuda()"
    )
    out, errors = process.communicate()
    assert (out, process.returncode) == ("['a']\n", 1)
    assert 'job.py", line 3' in errors and "do not broadcast" in errors


def test_ctrl_c_reaches_the_script(run):
    code = """
import torch
x = torch.ones(2, device="cuda")
try:
    print("started", flush=True)
    while True:
        x = x + 1
finally:
    print("saved", x.shape[0], x[0].item() >= 1)
"""
    process = run("loop.py", loop=code)
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    out, errors = process.communicate()
    assert (out, process.returncode) == ("saved 2 True\n", -signal.SIGINT) and "KeyboardInterrupt" in errors


def test_a_missing_script_is_one_line(run):
    process = run("none.py")
    assert process.communicate()[1].strip().endswith("there is no file 'none.py'") and process.returncode == 1


def fine_tune(run, tmp_path, *flags):
    """The losses before and after, and what the tuned model goes on to say."""
    process = run(str(ROOT / "examples/fine_tune.py"), *flags)
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "fine-tuned")
    return *map(float, re.search(r"loss (\S+) -> (\S+)", out).groups()), out.splitlines()[-1]


@pytest.mark.slow
def test_the_trainer_fits_a_tiny_model(run, tmp_path):
    words = "the digit is spelled . zero one two three four five six seven eight nine 0 1 2 3 4 5 6 7 8 9"
    vocabulary = {word: number for number, word in enumerate(["<end>", *words.split()])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<end>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(tmp_path)
    transformers.set_seed(0)
    config = transformers.GPT2Config(
        vocab_size=len(vocabulary), n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    before, after, _ = fine_tune(run, tmp_path, "--model", str(tmp_path), "--rate", "0.01")
    assert after < before / 2


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_trainer_fits_distilgpt2(run, tmp_path):
    before, after, said = fine_tune(run, tmp_path)
    assert after < before / 4 and said.startswith("the digit 7 is spelled seven")
