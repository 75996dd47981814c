"""A client runs only a second or two of work ahead of its server."""

import pytest

import teletensor as tt
from teletensor._wire import pace
from tests.support.loops import start_endless_loop
from tests.support.servers import eventually, in_thread

STEPS = {
    "eager": lambda x: x @ x,
    "jit": tt.jit(lambda x: x @ x),
    "loop": lambda x: tt.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] @ s[1]), (tt.asarray(0, device=x.device), x)
    ),
}


@pytest.mark.parametrize("kind", STEPS)
def test_costly_calls_are_held_back_long_before_the_queue_is_full(server, cpu, kind):
    x, issued = tt.zeros((1024, 1024)), []
    start_endless_loop(server, cpu)

    def train():
        while len(issued) < 400 and "stop" not in issued:
            issued.append(STEPS[kind](x) is None)

    training = in_thread(train)
    eventually(lambda: training.done() or (cpu._link.outbox._stalled and not cpu._link.pace.has_room()))
    count = len(issued)
    issued.append("stop")
    cpu.cancel()
    training.result(30)
    assert 1 <= count < 40


@pytest.mark.parametrize("slowness", [1e-3, 0.1, 1, 50])
def test_the_lead_settles_near_its_aim_on_a_server_of_any_speed(slowness):
    """Two ops whose guesses are wrong by different factors, against a clock of the test's own."""
    truth = {pace.Rate(8, least=1e-6): slowness, pace.Rate(1, least=1e-6): slowness / 5}
    costs = [pace.Cost(rate, 0.002) for rate in truth]
    client, ahead, count = pace.Pace(), [], 0

    def seconds(expenses):
        return sum(truth[expense.cost.rate] * expense.cost.work for expense in expenses)

    for _ in range(60):
        while client.has_room() and len(ahead) < 2000:
            ahead.append(client.spend(costs[(count := count + 1) % 2]))
        lead, batch = seconds(ahead), ahead[: 1 + len(ahead) // 8]
        del ahead[: len(batch)]
        client.learn(batch, 1, seconds(batch))
    assert lead < 2 and (lead > 1 or len(ahead) + len(batch) == 2000)


def test_a_profile_names_the_lines_that_waited(cpu):
    x = tt.ones(3)
    with tt.profile() as profile:
        for _ in range(3):
            x.sum().item()
        tt.ones(2**20).numpy()
    first = test_a_profile_names_the_lines_that_waited.__code__.co_firstlineno
    waits = {line: waited.waits for line, waited in profile.lines.items()}
    assert waits == {f"{__file__}, line {first + 4}": 3, f"{__file__}, line {first + 5}": 1}
    assert 0 < sum(waited.seconds for waited in profile.lines.values()) < profile.seconds
    assert f"line {first + 4}" in str(profile)
