"""The path explainer, on models that follow the protocol."""

import copy
import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from kg2rules.api.paths import explain_paths
from kg2rules.datalog.store import Store
from kg2rules.encoders.graph import Graph
from kg2rules.errors import InputError, Kg2RulesWarning, OutputError
from kg2rules.explain.paths.adapters import adapt
from kg2rules.explain.paths.explainer import Explainer
from kg2rules.explain.paths.settings import PathSettings

LINK = ("s", "likes", "t")
USED = (("s", "r0", "a"), ("b", "r1", "a"), ("b", "r2", "t"))
DECOY = (("s", "d", "x"), ("x", "d", "y"), ("y", "d", "t"))
CROWD = [(hub, "has", f"{hub}{i}") for hub in "ab" for i in range(20)]
GRAPH = [*USED, *DECOY, *CROWD, ("far", "d", "away")]


class Walker:
    """Counts the weighted walks along given relations; a ~ walks one backward."""

    def __init__(self, *steps, gain=6.0, bias=-3.0, reduce="sum"):
        self.steps, self.gain, self.bias, self.reduce = steps, gain, bias, reduce

    def __call__(self, graph, weights, links):
        mass = torch.eye(len(graph.entities))[links[0, 0]]
        for step in self.steps:
            back = int(step.startswith("~"))
            chosen = graph.edges[:, 1] == graph.relations.index(step[back:])
            tails, heads = graph.edges[chosen][:, [2, 0] if back else [0, 2]].T
            sent = mass[tails] * weights[chosen, back]
            mass = torch.zeros_like(mass).scatter_reduce(0, heads, sent, self.reduce)
        return self.gain * mass[links[:, 2]] + self.bias


MODEL = Walker("r0", "~r1", "r2")


def explain(model=MODEL, graph=GRAPH, link=LINK, **settings):
    return explain_paths(model, graph, [link], PathSettings(**settings))[0]


def sigmoid(value):
    return pytest.approx(expit(value))


def test_the_first_path_is_the_one_that_the_model_uses():
    assert [path.edges for path in explain().paths] == [USED, DECOY]
    assert [path.edges for path in explain(Walker("d", "d", "d")).paths] == [DECOY, USED]
    assert [path.edges for path in explain(steps=0).paths] == [DECOY, USED]


@pytest.mark.parametrize("gain", [0.01, 500.0])
def test_the_scale_of_the_logit_does_not_matter(gain):
    assert explain(Walker(*MODEL.steps, gain=gain, bias=0)).paths[0].edges == USED


@pytest.mark.parametrize("edge", [0.02, 0.3, 0.8])
def test_a_model_that_is_flat_on_both_sides_of_a_steep_rise_is_followed(edge):
    counter = Walker(*MODEL.steps, gain=1, bias=-edge)
    found = explain(lambda *inputs: 10 * (20 * counter(*inputs)).clamp(0, 1) - 5)
    assert found.paths[0].edges == USED


def test_a_model_that_leans_on_one_edge_of_its_path_is_followed():
    def lopsided(graph, weights, links):
        gains = torch.tensor([{"r0": 3, "r1": 0.2, "r2": 1}.get(r, 0.02) for r in graph.relations])
        return weights[:, 0] @ gains[graph.edges[:, 1]]

    assert explain(lopsided).paths[0].edges == USED


def test_paths_that_the_model_ignores_can_be_left_out():
    assert [path.edges for path in explain(min_weight=0.2).paths] == [USED]


def test_the_published_settings_barely_move_the_mask():
    [found] = explain_paths(MODEL, GRAPH, [LINK], PathSettings.paper())
    [start] = explain_paths(MODEL, GRAPH, [LINK], PathSettings.paper(steps=0))
    assert found.paths[0].edges == DECOY
    before, after = (logit(np.array(each.paths[1].weights)) for each in (start, found))
    assert after - before == pytest.approx([0.2] * 3, abs=0.02)  # 20 steps of Adam at 0.01


def test_paths_that_stand_in_for_each_other_all_come_before_the_decoys():
    used = [[("s", "r0", f"m{i}"), (f"m{i}", "r2", "t")] for i in range(3)]
    decoys = [[("s", "d", f"x{i}"), (f"x{i}", "d", "t")] for i in range(5)]
    crowd = [(f"m{i}", "has", f"m{i}{j}") for i in range(3) for j in range(20)]
    model = Walker("r0", "r2", reduce="amax")
    found = explain(model, [fact for path in used + decoys for fact in path] + crowd, top=3)
    assert sorted(list(path.edges) for path in found.paths) == used
    assert found.score_without_paths == sigmoid(-3)


def test_fidelity_is_the_score_with_only_the_paths_and_without_them():
    second = [("s", "r0", "c"), ("b", "r1", "c")]
    found = explain(graph=GRAPH + second, top=1)
    assert found.score == sigmoid(9)
    assert found.score_only_paths == sigmoid(3)
    assert found.score_without_paths == sigmoid(-3)  # both walks end with the same fact


def test_a_rejected_link_gets_the_paths_that_count_against_it():
    found = explain(Walker(*MODEL.steps, gain=-6, bias=3))
    assert found.against and "rejects" in str(found)
    assert found.paths[0].edges == USED


def test_parallel_edges_keep_their_own_relations():
    parallel = [("s", "d", "a"), ("a", "r0", "s"), ("a", "r1", "b"), ("t", "r2", "b")]
    found = explain(graph=GRAPH + parallel, top=50, max_length=3)
    assert found.paths[0].edges == USED
    assert len({path.edges for path in found.paths}) == 3 * 2 * 2 + 1
    assert {fact for path in found.paths for fact in path.edges} <= {*GRAPH, *parallel}


def test_a_known_link_is_explained_without_itself():
    found = explain(Walker("likes"), [*GRAPH, LINK])
    assert found.known and found.score == sigmoid(-3)
    assert all(LINK not in path.edges for path in found.paths)


@pytest.mark.parametrize(
    ("link", "settings", "reason"),
    [
        (("s", "likes", "far"), {}, "No chain of facts"),
        (("far", "d", "away"), {}, "No chain of facts"),
        (LINK, {"max_length": 2}, "has 3 facts, and the length limit is 2"),
        (LINK, {"max_degree": 1}, "Pruning"),
        (("s", "likes", "s"), {}, "has one"),
    ],
)
def test_a_link_without_a_path_says_why(link, settings, reason):
    found = explain(link=link, **settings)
    assert not found.paths and found.score is not None
    assert reason in found.reason and reason in str(found)


def test_the_degree_cap_spares_the_ends():
    assert [path.edges for path in explain(max_degree=5).paths] == [DECOY]
    assert explain(link=("a", "likes", "b"), max_degree=1).paths[0].edges == (USED[1],)


def test_unknown_names_get_the_nearest():
    with pytest.raises(InputError, match="Did you mean away"):
        explain(link=("s", "likes", "awya"))
    with pytest.warns(Kg2RulesWarning, match="1 of 2 links"):
        unknown, known = explain_paths(MODEL, GRAPH, [("s", "likes", "awya"), LINK])
    assert unknown.score is None and "Did you mean away" in str(unknown)
    assert known.paths


def test_no_links_give_no_explanations(tmp_path):
    with pytest.warns(Kg2RulesWarning, match="no links"):
        assert explain_paths(MODEL, GRAPH, [], store=tmp_path / "store.duckdb") == []


def test_odd_names_stay_as_written(tmp_path):
    names = {"a": 'a "b"\\\t\n<svg>', "b": "007", "s": "né 東"}
    graph = [tuple(names.get(name, name) for name in fact) for fact in GRAPH]
    link, file = (names["s"], "likes", "t"), tmp_path / "store.duckdb"
    [found] = explain_paths(MODEL, graph, [link], PathSettings(top=1), store=file)
    with Store.open(file) as store:
        assert stored_paths(store) == {link: [tuple(graph[:3])]}
    assert len(str(found).splitlines()) == 3
    assert "007" in ElementTree.fromstring(found.to_svg()).itertext()


def test_text_json_and_networkx():
    found = explain()
    assert str(found.paths[0]) == "s -r0-> a <-r1- b -r2-> t"
    assert json.loads(json.dumps(found.to_json()))["paths"][0]["edges"] == list(map(list, USED))
    drawn = found.to_networkx()
    assert {(s, r, o) for s, o, r in drawn.edges(keys=True)} == {*USED, *DECOY}
    assert drawn.edges["x", "y", "d"]["ranks"] == (2,)


def test_drawings_and_tables(tmp_path):
    found = explain_paths(MODEL, GRAPH, [LINK, ("s", "likes", "far")])
    found[0].paths[0].save_svg(tmp_path / "path.svg")
    assert {"s", "a", "b", "t", "likes"} <= set(
        ElementTree.parse(tmp_path / "path.svg").getroot().itertext()
    )
    assert ">x<" in found[0]._repr_svg_() and found[1]._repr_svg_() is None
    assert found.to_frame()["rank"].fillna(0).tolist() == [1, 2, 0]


def test_an_explainer_survives_pickling():
    graph = Graph.from_triples(GRAPH)
    explainer = Explainer(adapt(MODEL, graph, ["likes"], 2), graph, PathSettings())
    link = np.array([graph.entity_ids["s"], len(graph.relations), graph.entity_ids["t"]])
    assert pickle.loads(pickle.dumps(explainer)).explain([link]) == [explain()]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_does_not_matter(mode):
    with mode():
        found = explain()
    assert found == explain()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda graph, weights, links: torch.ones(1), "no finite gradient"),
        (lambda graph, weights, links: weights.sum(0), "one logit"),
        (lambda graph, weights, links: weights.sum() / 0, "returned inf"),
        (42, "not int"),
    ],
)
def test_a_model_that_breaks_the_protocol_is_told_how(model, message):
    with pytest.raises(InputError, match=message):
        explain(model)


@pytest.mark.parametrize(
    "settings", [{"top": 0}, {"max_length": 99}, {"method": "x"}, {"alpha": float("nan")}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        PathSettings(**settings)


def stored_paths(store):
    """{link: the edges of its paths, by rank}"""
    links = store.rows("prediction") + (store.rows("asked") if "asked" in store.tables else [])
    edges = sorted(store.rows("path_edge"))
    assert {row[0] for row in edges} == {row[0] for row in store.rows("path")}
    return {
        tuple(link): [
            tuple(row[2:] for row in edges if row[0] == path)
            for path, of, _, _ in sorted(store.rows("path"), key=lambda row: row[2])
            if of == pred
        ]
        for pred, *link, _ in links
    }


def test_the_store_keeps_the_paths_of_other_links(tmp_path):
    file, other, lost = tmp_path / "store.duckdb", ("a", "likes", "b"), ("s", "likes", "far")
    explain_paths(MODEL, GRAPH, [LINK, other, LINK, lost], store=file)
    explain_paths(MODEL, GRAPH, [LINK], PathSettings(top=1), store=file)
    with Store.open(file) as store:
        assert stored_paths(store) == {LINK: [USED], other: [(USED[1],)], lost: []}
        assert set(store.rows("triple")) == set(GRAPH)
        assert (1, 953, 47) in store.rows("path_fidelity")
        assert "No chain" in store.rows("no_path")[0][1]
    with pytest.raises(InputError, match="another graph"):
        explain_paths(MODEL, GRAPH[1:], [LINK], store=file)
    with pytest.raises(OutputError):
        explain_paths(MODEL, GRAPH, [LINK], store=tmp_path / "missing" / "store.duckdb")


def test_the_predictions_of_a_store_with_rules_stay_as_they_are(tmp_path):
    file, other = tmp_path / "store.duckdb", ("a", "likes", "b")
    with Store.create(file, None, Graph.from_triples(GRAPH).fingerprint) as store:
        store.replace({"prediction": [(1, *LINK, 953)]}, {"program": ""})
    explain_paths(MODEL, GRAPH, [other, LINK], store=file)
    with Store.open(file) as store:
        assert store.rows("prediction") == [(1, *LINK, 953)]
        assert store.rows("asked") == [(-1, *other, 47)]
        assert stored_paths(store) == {LINK: [USED, DECOY], other: [(USED[1],)]}


class TestPyTorchGeometric:
    """A heterogeneous model, with dropout and batch norm, behind the wrapper of docs/paths.md."""

    @pytest.fixture
    def shop(self):
        from torch_geometric.nn import GraphConv, HeteroConv

        random = np.random.default_rng(0)
        buys = {(f"user{u}", "buys", f"item{i}") for u, i in random.integers(12, size=(45, 2))}
        graph = Graph.from_triples(buys)
        kinds = [("user", "buys", "item"), ("item", "bought_by", "user")]

        class Recommender(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.embedding = torch.nn.Embedding(len(graph.entities), 8)
                self.norm, self.dropout = torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.5)
                self.layers = torch.nn.ModuleList(
                    HeteroConv({kind: GraphConv(8, 8) for kind in kinds}) for _ in range(2)
                )

            def forward(self, part, weights, links):
                is_user = torch.tensor([part.names[e].startswith("user") for e in part.entities])
                place = torch.where(is_user, is_user.cumsum(0), (~is_user).cumsum(0)) - 1
                x = self.dropout(self.norm(self.embedding(part.entities)))
                x, index = {"user": x[is_user], "item": x[~is_user]}, place[part.edges[:, ::2].T]
                indices = dict(zip(kinds, [index, index.flip(0)], strict=True))
                scales = dict(zip(kinds, weights.T, strict=True))
                for layer in self.layers:
                    x = {k: h.tanh() for k, h in layer(x, indices, edge_weight_dict=scales).items()}
                return (x["user"][place[links[:, 0]]] * x["item"][place[links[:, 2]]]).sum(1)

        with torch.random.fork_rng():
            torch.manual_seed(0)
            model = Recommender()
        users = [name for name in graph.entities if name.startswith("user")]
        return model, graph, [(user, "likes", "item3") for user in users[:5]]

    def test_paths_are_facts_and_repeat_in_any_company(self, shop):
        model, graph, links = shop
        together = explain_paths(model, graph, links)
        assert all(each.paths for each in together)
        assert {f for e in together for p in e.paths for f in p.edges} <= set(graph.triples())
        assert explain_paths(model, graph, links[::-1]) == together[::-1]
        assert explain_paths(model, graph, links[2:3]) == together[2:3]

    def test_the_model_is_left_as_it_was(self, shop):
        model, graph, links = shop
        model.layers[0].eval()
        model.embedding.weight.requires_grad_(False)

        def state():
            flags = [(m.training, sorted(vars(m))) for m in model.modules()]
            flags += [(p.requires_grad, p.grad) for p in model.parameters()]
            tensors = [*copy.deepcopy(model.state_dict()).values(), torch.get_rng_state()]
            return flags, [tensor.tolist() for tensor in tensors], torch.get_num_threads()

        before = state()
        explain_paths(model, graph, links)
        assert state() == before
        with model.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
            explain_paths(model, graph, links)
        assert state() == before
