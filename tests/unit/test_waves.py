from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from moorage.reconcile import waves
from tests.support.records import a_cluster


@given(count=st.integers(1, 8), batch=st.integers(1, 4), gated=st.booleans(), rng=st.randoms(use_true_random=False))
def test_the_canary_goes_alone_and_nothing_starts_after_a_failure(count, batch, gated, rng):
    members = [a_cluster(name=f"m{number}") for number in range(count)]
    canary = rng.choice(members)
    turns = {turn.name: turn for turn in waves.in_waves(members, batch, canary)}
    started, gates = [], [] if gated else None
    while (step := waves.next_step(list(turns.values()), gates)).verb not in ("done", "stop"):
        if step.verb == "start":
            assert {turn.state for turn in turns.values()} <= {"pending", "succeeded"}
            assert not gated or len(gates) == len(started)
            started.append([turn.name for turn in step.members])
            turns |= {turn.name: replace(turn, state="running") for turn in step.members}
        elif step.verb == "gate":
            gates.append(max(turn.wave for turn in step.members))
        else:
            turn = rng.choice(step.members)
            turns[turn.name] = replace(turn, state="failed" if rng.random() > 0.9 else "succeeded")
    assert started[0] == [canary.name]
    assert all(len(wave) == batch for wave in started[1:-1])
    assert len(started[-1]) <= batch
    assert (step.verb == "done") == all(turn.state == "succeeded" for turn in turns.values())
