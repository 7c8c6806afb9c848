import numpy as np
import pytest
from conftest import tree_of
from toys import Fixed, Noisy, always

from psro import RunError, payoffs
from psro.envs import Blotto, KuhnPoker, MatrixGame, Tree
from psro.metasolvers import CCE, MetaGame, Nash
from psro.oracles import Plans, Policy
from psro.payoffs import Context, Exact, Sampled, Table, fill

ENV = KuhnPoker(3)
RNG = np.random.default_rng(0)
POLICIES = [[Policy(Fixed(), RNG.normal(size=2)) for _ in range(4)] for _ in range(3)]


def context(sizes):
    populations = [members[:size] for members, size in zip(POLICIES, sizes, strict=True)]
    return Context(ENV, populations, Plans(tree_of(ENV)), np.random.default_rng(sizes))


def test_an_exact_table_computes_each_entry_once(monkeypatch):
    whole = tree_of(ENV).table(Plans(tree_of(ENV))(context((2, 3, 4)).populations))
    computed, table, compute = [], Table.empty(3), Tree.table

    def counting(tree, plans):
        computed.append(np.prod([len(stack) for stack in plans]))
        return compute(tree, plans)

    monkeypatch.setattr(Tree, "table", counting)
    for sizes in [(1, 1, 1), (2, 1, 2), (2, 1, 2), (2, 3, 4)]:
        table, _ = fill(Exact(), table, context(sizes))
    assert sum(computed) == 24
    np.testing.assert_allclose(table.payoffs, whole, atol=1e-14)
    assert not table.stderr.any()


def test_a_sampled_table_plays_only_what_is_missing(monkeypatch):
    monkeypatch.setattr(payoffs, "CHUNK", 37)
    small, played = fill(Sampled(1000, adaptive=False), Table.empty(3), context((2, 2, 2)))
    assert played == 8 * 1024
    large, played = fill(Sampled(1000, adaptive=False), small, context((2, 3, 4)))
    assert played == 16 * 1024
    np.testing.assert_array_equal(large.payoffs[:, :, :2, :2], small.payoffs)
    topped_up, played = fill(Sampled(4096, adaptive=False), large, context((2, 3, 4)))
    assert played == 24 * 3072
    assert (topped_up.counts == 4096).all()


def test_standard_errors_describe_the_real_errors():
    exact, _ = fill(Exact(), Table.empty(3), context((4, 4, 4)))
    sampled, _ = fill(Sampled(2048, adaptive=False), Table.empty(3), context((4, 4, 4)))
    scores = (sampled.payoffs - exact.payoffs) / sampled.stderr
    assert scores.std() == pytest.approx(1, abs=0.2)
    assert abs(scores).max() < 4.5


def test_variances_pool_across_chunks(monkeypatch):
    monkeypatch.setattr(payoffs, "CHUNK", 50)
    where = Context(Noisy(), [[always(0)], [always(0)]], None, np.random.default_rng(1))
    table, _ = fill(Sampled(100_000, adaptive=False), Table.empty(2), where)
    assert table.payoffs[0].item() == pytest.approx(1, abs=0.012)
    assert table.variances[0].item() == pytest.approx(1, abs=0.013)  # blocks alone give 63/64


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(payoffs, "MAX_PAYOFFS", 100)
    with pytest.raises(RunError, match="limit of 100"):
        Exact().fill(Table.empty(3), context((4, 4, 4)))


@pytest.mark.parametrize("solver", [Nash(), CCE()], ids=["nash", "cce"])
def test_episodes_go_where_they_can_change_the_solution(solver):
    """In a noisy game whose actions from 2 on lose badly, the rest form matching pennies."""
    means = np.subtract.outer(*[-np.maximum(np.arange(8.0) - 1, 0)] * 2)
    means[:2, :2] = [[1, -1], [-1, 1]]

    class Game(MatrixGame):
        def step(self, state, actions, chance):
            step, noise = super().step(state, actions, chance), chance.choice(np.ones(2)) - 0.5
            return step._replace(rewards=step.rewards + noise * np.array([1, -1]))

    populations = [[always(action, 8) for action in range(8)]] * 2
    where, estimator = Context(Game(means), populations, None, RNG), Sampled(4096)
    table, played = Table.empty(2), 0
    while table is not None:
        done, episodes = fill(estimator, table, where)
        table, played = estimator.refine(done, [solver(MetaGame(done.payoffs))]), played + episodes
    assert (done.counts[:2, :2] == 4096).all()
    assert played == done.counts.sum() == 4 * 4096 + 60 * 64


@pytest.mark.parametrize("players", [2, 3])
def test_a_shared_table_plays_each_set_of_members_once(players):
    env = Blotto(coins=3, fields=2, players=players)
    members = [Policy(Fixed(), RNG.normal(size=4)) for _ in range(4)]
    where = Context(env, [members] * players, Plans(tree_of(env)), RNG)
    whole, _ = fill(Exact(), Table.empty(players), where)
    exact = sampled = Table.empty(players)
    played = 0
    for size in (1, 3, 4):
        part = where._replace(populations=[members[:size]] * players, shared=True)
        exact, _ = fill(Exact(), exact, part)
        sampled, episodes = fill(Sampled(4096, adaptive=False), sampled, part)
        played += episodes
    np.testing.assert_allclose(exact.payoffs, whole.payoffs, atol=1e-12)
    assert played == 4096 * {2: 10, 3: 20}[players]
    assert (abs(sampled.payoffs - whole.payoffs) <= 4.5 * sampled.stderr).all()
    np.testing.assert_array_equal(sampled.payoffs[0], sampled.payoffs[1].swapaxes(0, 1))
