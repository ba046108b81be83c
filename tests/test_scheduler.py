"""The state machine alone. No process is started."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from localmr.cluster.scheduler import Policy, Scheduler
from localmr.plan.messages import (
    CUT,
    MAP,
    REDUCE,
    VERIFY,
    Attempt,
    Commit,
    Discard,
    Failed,
    FetchFailed,
    Finish,
    Kill,
    Launch,
    NodeLost,
    Progressed,
    Succeeded,
    Task,
    Tick,
)


def attempt(kind, task, number=0):
    return Attempt(Task(kind, task), number)


def launched(instructions):
    return [step.attempt for step in instructions if isinstance(step, Launch)]


class Cluster:
    """Keeps its own account of what the instructions did, and checks each against it."""

    def __init__(self, maps, reduces, policy, verify):
        self.scheduler = Scheduler(maps, reduces, policy, verify=verify)
        self.policy = policy
        self.maps = {Task(MAP, n) for n in range(maps)}
        self.reduces = {Task(REDUCE, n) for n in range(reduces)}
        self.verify = verify
        self.running, self.committed, self.inputs, self.ever = {}, {}, {}, []
        self.failures = Counter()
        self.needs_cuts = False
        self.finish = None
        self.now = 0
        self.send(Tick())

    def send(self, event):
        subject = getattr(event, "attempt", None)
        late = subject is not None and subject not in self.running
        ended = None if isinstance(event, Progressed) else self.running.pop(subject, None)
        if ended and isinstance(event, Failed):
            self.failures[subject.task] += 1
        self.needs_cuts |= bool(ended and getattr(event, "needs_cuts", False))
        was_finished = self.finish is not None
        instructions = self.scheduler.handle(event, self.now)
        assert not (was_finished and instructions)
        for step in instructions:
            assert self.finish is None
            assert not late or (isinstance(step, Launch) and step.speculative)
            self.obey(step, ended if isinstance(event, Succeeded) else None, event)
        if isinstance(event, NodeLost) and not was_finished and self.reduces - set(self.committed):
            assert all(
                self.committed[t].node != event.node for t in self.maps & set(self.committed)
            )
        assert set(self.running) == set(self.scheduler.running)
        assert bool(self.running) != (self.finish is not None), "it must neither stall nor linger"

    def obey(self, step, winner, event):
        if isinstance(step, Launch):
            task = step.attempt.task
            assert step.attempt not in self.ever and task not in self.committed
            assert len(self.running) < self.policy.workers
            assert step.worker not in {other.worker for other in self.running.values()}
            assert step.node == step.worker % self.policy.nodes
            assert sum(other.task == task for other in self.running) == step.speculative
            assert self.failures[task] < self.policy.max_attempts
            if task.kind in (CUT, REDUCE):
                assert self.maps <= set(self.committed)
                self.inputs[step.attempt] = [self.committed[map_] for map_ in sorted(self.maps)]
            assert task.kind != REDUCE or not self.needs_cuts or Task(CUT, 0) in self.committed
            assert task.kind != VERIFY or self.reduces <= set(self.committed)
            self.running[step.attempt] = step
            self.ever.append(step.attempt)
        elif isinstance(step, Kill):
            del self.running[step.attempt]
        elif isinstance(step, Commit):
            assert step.attempt == winner.attempt and step.attempt.task not in self.committed
            assert all(other.task != step.attempt.task for other in self.running)
            self.committed[step.attempt.task] = winner
        elif isinstance(step, Discard):
            lost = self.committed.pop(step.attempt.task)
            node = event.node if isinstance(event, NodeLost) else event.lost_node
            assert lost.attempt == step.attempt and step.attempt.task.kind == MAP
            assert lost.node == node or (node is None and lost.attempt == event.source)
        else:
            self.finish = step
            if step.error is None:
                assert (self.reduces or self.maps) <= set(self.committed)
                assert not self.verify or Task(VERIFY, 0) in self.committed


policies = st.builds(
    Policy,
    workers=st.integers(1, 4),
    nodes=st.integers(1, 3),
    max_attempts=st.integers(1, 4),
    task_timeout=st.sampled_from([None, 5]),
    speculate=st.booleans(),
)


@settings(max_examples=10 * settings().max_examples)
@given(
    st.integers(1, 5), st.integers(0, 3), policies, st.booleans(), st.randoms(use_true_random=True)
)
def test_invariants_hold_in_any_order_of_events(maps, reduces, policy, verify, chance):
    cluster = Cluster(maps, reduces, policy, verify and reduces > 1)
    for _ in range(60):
        cluster.now += chance.choice([0, 0, 0.1, 1, 3])
        subject = chance.choice(list(cluster.running) * 5 + cluster.ever[-3:])
        events = [
            Succeeded(subject, reduces > 1 and subject.task.kind == MAP and chance.random() < 0.2)
        ] * 6
        events += [Tick(), Tick(), Progressed(subject), NodeLost(chance.randrange(policy.nodes))]
        events.append(Failed(subject, "why", chance.choice([None, None, "a", "b"])))
        if subject in cluster.inputs:
            source = chance.choice(cluster.inputs[subject])
            events.append(
                FetchFailed(subject, source.attempt, "bad", chance.choice([None, source.node]))
            )
        cluster.send(chance.choice(events))
    while cluster.finish is None:
        cluster.send(Succeeded(chance.choice(list(cluster.running))))


def started(maps, reduces, **policy):
    scheduler = Scheduler(maps, reduces, Policy(**policy))
    scheduler.handle(Tick(), 0)
    return scheduler


def test_a_repeated_exception_fails_the_job_but_different_ones_are_retried():
    scheduler = started(1, 0, workers=1)
    assert launched(scheduler.handle(Failed(attempt(MAP, 0), "a", "a"), 1)) == [attempt(MAP, 0, 1)]
    assert launched(scheduler.handle(Failed(attempt(MAP, 0, 1), "b", "b"), 2))
    assert scheduler.handle(Failed(attempt(MAP, 0, 2), "a again", "a"), 3) == [Finish("a again")]


def test_only_an_attempt_without_progress_times_out():
    scheduler = started(2, 0, workers=2, task_timeout=10)
    scheduler.handle(Progressed(attempt(MAP, 0)), 9)
    kill, launch = scheduler.handle(Tick(), 11)
    assert (kill.attempt, launch.attempt) == (attempt(MAP, 1), attempt(MAP, 1, 1))


def test_a_backup_runs_on_another_node_and_the_loser_is_ignored():
    scheduler = started(2, 0, workers=2, nodes=2, speculate=True)
    assert scheduler.handle(Succeeded(attempt(MAP, 0)), 1) == [Commit(attempt(MAP, 0))]
    assert scheduler.handle(Tick(), 2) == [Launch(attempt(MAP, 1, 1), 0, 0, speculative=True)]
    kill, commit, finish = scheduler.handle(Succeeded(attempt(MAP, 1, 1)), 3)
    assert (kill.attempt, commit, finish) == (attempt(MAP, 1), Commit(attempt(MAP, 1, 1)), Finish())
    assert scheduler.handle(Succeeded(attempt(MAP, 1)), 3) == []


def test_two_reducers_that_meet_one_damaged_output_rerun_its_map_once():
    scheduler = started(1, 2, workers=2)
    scheduler.handle(Succeeded(attempt(MAP, 0)), 1)
    first = scheduler.handle(FetchFailed(attempt(REDUCE, 0), attempt(MAP, 0), "bad"), 2)
    assert launched(first) == [attempt(MAP, 0, 1)]
    scheduler.handle(Succeeded(attempt(MAP, 0, 1)), 3)
    second = scheduler.handle(FetchFailed(attempt(REDUCE, 1), attempt(MAP, 0), "bad"), 4)
    assert [step.attempt for step in second] == [attempt(REDUCE, 1, 1)]


def test_a_node_that_is_always_lost_ends_the_job():
    scheduler = started(1, 1, workers=1)
    answers = [scheduler.handle(NodeLost(0), now) for now in range(100)]
    assert "nodes kept being lost" in next(filter(None, reversed(answers)))[-1].error
