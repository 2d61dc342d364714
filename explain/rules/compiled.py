"""The network itself as Datalog with aggregates: its weights as facts, and a few rules a layer.

States count in 1/UNIT, messages in 1/UNIT**2 and a layer's sums in 1/UNIT**3. A state of 0 has no
fact. The bounds that a model proves when it is made keep every sum below 2**31.
"""

from collections.abc import Iterator

import numpy as np

from kg2rules.datalog.naming import Names
from kg2rules.datalog.parser import parse_program
from kg2rules.datalog.syntax import Atom, Program, Rule, Variable, rewrite
from kg2rules.encoders.graph import Graph
from kg2rules.explain.rules.circuit import integers
from kg2rules.explain.rules.program import ENTITY, LINK, Language, X, Y, header
from kg2rules.gnn.mgnn.kernels import MAX_MESSAGE, MAX_STATE, UNIT
from kg2rules.gnn.mgnn.layer import Layer
from kg2rules.gnn.mgnn.model import MGNN
from kg2rules.gnn.mgnn.network import END, MARKS, PAIR_PEERS, PAIRS, PEERS, START
from kg2rules.gnn.mgnn.readout import Readout

CLAIM = (
    "Compiled: Datalog with aggregates, equal to the model on every graph.\n"
    f"Weights and states count in 1/{UNIT}. K and J are channels, and C is a colour."
)
_CHANNELS_A_FACT = 10  # measured in clingo; most channels of most messages are 0
_TOP, _MESSAGE, _ONE = MAX_STATE * UNIT, MAX_MESSAGE * UNIT**2, UNIT**2

# In each template, {n} names the layer and {v} is a vertex.
_MESSAGES = f"""
sent_{{n}}({{v}},C,K,S) :- {{sender}}, gate_{{n}}(C,K,G).
heard_{{n}}({{v}},C,K) :- sent_{{n}}({{v}},C,K,S).
best_{{n}}({{v}},K,C,G*M) :- heard_{{n}}({{v}},C,K), gate_{{n}}(C,K,G),
    M = #max {{{{ S : sent_{{n}}({{v}},C,K,S) }}}}.
reached_{{n}}({{v}},K) :- heard_{{n}}({{v}},C,K).
message_{{n}}({{v}},K,M) :- reached_{{n}}({{v}},K),
    M = #sum {{{{ S,C : best_{{n}}({{v}},K,C,S) }}}}.
part_{{n}}({{v}},J,0,K,W*M) :- message_{{n}}({{v}},K,M), M < {_MESSAGE}, mix_{{n}}(K,J,W).
part_{{n}}({{v}},J,0,K,W*{_MESSAGE}) :- message_{{n}}({{v}},K,M), M >= {_MESSAGE}, mix_{{n}}(K,J,W).
"""
_OWN = f"part_{{n}}({{v}},J,1,K,W*S*{UNIT}) :- {{before}}({{v}},K,S), own_{{n}}(K,J,W)."
_RESTING = "live_{n}({v},J) :- vertex({v}), bias_{n}(J,B), B > 0."
_STATE = f"""
live_{{n}}({{v}},J) :- part_{{n}}({{v}},J,I,K,S).
total_{{n}}({{v}},J,(T+B*{_ONE})/{_ONE}) :- live_{{n}}({{v}},J), bias_{{n}}(J,B),
    T = #sum {{{{ S,I,K : part_{{n}}({{v}},J,I,K,S) }}}}, T >= (1-B)*{_ONE}.
"""
_CLIP = f"""
{{after}}({{v}},J,S) :- {{total}}({{v}},J,S), S < {_TOP}.
{{after}}({{v}},J,{_TOP}) :- {{total}}({{v}},J,S), S >= {_TOP}.
"""
_SCALE = f"""
product_{{n}}(A,V,J,S*T/{UNIT}) :- unscaled_{{n}}(A,V,J,S), {{scale}}(V,J,T), S*T >= {UNIT}.
"""
_SUM = """
live_{n}({v},Q) :- part_{n}({v},Q,I,K,S).
sum_{n}({v},Q,T) :- live_{n}({v},Q), T = #sum {{ S,I,K : part_{n}({v},Q,I,K,S) }}.
"""
_PART = "part_{n}({v},Q,{i},K,W*S) :- {state}({v},K,S), weight_{n}({i},K,Q,W)."
_PEERS = """
peer_{n}({v},Q,K,S) :- {state}({sender},K,S), edge(U,Q,V), weight_{n}({i},K,Q,W).
peered_{n}({v},Q,K) :- peer_{n}({v},Q,K,S).
part_{n}({v},Q,{i},K,W*M) :- peered_{n}({v},Q,K), weight_{n}({i},K,Q,W),
    M = #max {{ S : peer_{n}({v},Q,K,S) }}.
"""
_MARKS = f"""
part_{{n}}({{v}},Q,{{i}},K,W*{_TOP}) :- {{fact}}, mark_{{n}}(Q,K,C), weight_{{n}}({{i}},K,Q,W).
"""
_PAIR_GRAPH = f"""
% An entity is the vertex (X,0), and two linked entities are the vertex (X,Y).
vertex(X,0) :- {ENTITY}(X).
vertex(X,Y) :- {LINK}(X,Y).
edge(X,0,0,X,Y) :- {LINK}(X,Y).
edge(X,Y,0,X,0) :- {LINK}(X,Y).
edge(Y,0,1,X,Y) :- {LINK}(X,Y).
edge(X,Y,1,Y,0) :- {LINK}(X,Y).
edge(X,Y,2,Y,X) :- {LINK}(X,Y).
edge(X,0,3,Y,0) :- {LINK}(X,Y).
"""
_ANCHORED_OUTPUTS = f"""
live_anchor(V,Q) :- {ENTITY}(V), needed_relation(Q,N).
live_other(V,Q) :- {ENTITY}(V), needed_relation(Q,N).
most(Q,M) :- needed_relation(Q,N), M = #max {{ T : sum_other(V,Q,T) }}.
lacks(A,Q,N-S) :- sum_anchor(A,Q,S), needed_relation(Q,N).
hopeful(A,Q,N) :- lacks(A,Q,N), most(Q,M), M >= N.
fires_relation(A,V,Q) :- hopeful(A,Q,N), sum_other(V,Q,T), T >= N.
fires_relation(A,V,Q) :- sum_pair(A,V,Q,S), lacks(A,Q,N), sum_other(V,Q,T), S+T >= N.
"""
_OUTPUTS = """
live_{n}({v},Q) :- {domain}, needed_{n}(Q,N), N <= 0.
fires_{n}({v},Q) :- sum_{n}({v},Q,T), {domain}, needed_{n}(Q,N), T >= N.
"""


def is_compiled(program: Program) -> bool:
    """Whether the header says so."""
    return CLAIM.partition(":")[0] + ":" in program.comment


def compiled(language: Language, threshold: float) -> Program:
    """A program equal to the model on every graph, of a size linear in its non-zero weights."""
    compiler = _Compiler(language, language.model.calibration.cutoff(threshold))
    return language.program(compiler.rules, header(threshold, CLAIM))


def compiled_work(model: MGNN, graph: Graph) -> int:
    """About how many facts an engine could read in the time that it needs for the program."""
    shape, (s, _, o) = model.network.shape, graph.edges.T
    size, sources, targets = len(graph.entities), np.r_[s, o], np.r_[o, s]
    messages = (size + len(sources)) * (shape.rounds + 1.0)
    walks: np.ndarray = np.ones(size)
    for _ in range(shape.depth):
        walks = 1 + np.bincount(targets, np.minimum(walks, size)[sources], size)
        messages += walks.sum()
    return int(messages * shape.width + size * model.vocabulary.heads) // _CHANNELS_A_FACT + 1


class _Compiler:
    def __init__(self, language: Language, cutoff: int) -> None:
        self.language, self.network, self.cutoff = language, language.model.network, cutoff
        self.rules: list[Rule] = []
        self._taken = Names([*language.names, ENTITY, LINK])
        self._names = {ENTITY: ENTITY, LINK: LINK}
        self._paired = self.network.shape.encoding == "pairs"
        self._vertex = "A,V" if self._paired else "V"
        state = self._vertex_states()
        if self.network.shape.encoding == "anchored":
            self._anchored(state)
        elif self._paired:
            self._readout("relation", [state], f"{LINK}(A,V)")
        self._readout("class", [state], "vertex(A,V), V = 0" if self._paired else "vertex(V)")
        self.rules += self._heads()

    def _vertex_states(self) -> str:
        """Features, edges, and the rounds of messages. Returns the last state's name."""
        relations, v = self.network.relations, self._vertex
        self._add(_PAIR_GRAPH if self._paired else f"vertex(V) :- {ENTITY}(V).")
        for p in range(len(self.language.vocabulary)):
            binary, fact = p < relations, self.language.atom((0, p, 1), {0: X, 1: Y})
            if self._paired:
                heads = [self._atom("feature", X, Y if binary else 0, p)]
            elif binary:
                heads = [self._atom("edge", X, 2 * p, Y), self._atom("edge", Y, 2 * p + 1, X)]
            else:
                heads = [self._atom("edge", X, relations + p, X)]
            self.rules += [Rule(head, (fact,)) for head in heads]
        if not self._paired:
            self._add("feature(V,C) :- edge(U,C,V).")
        state = self._layer("0", self.network.features, v, None, f"feature({v},C), S = {UNIT}")
        edge, sender = ("edge(B,U,C,A,V)", "B,U") if self._paired else ("edge(U,C,V)", "U")
        for n, layer in enumerate(self.network.rounds, 1):
            state = self._layer(f"{n}", layer, v, state, f"{edge}, {state}({sender},K,S)")
        return state

    def _anchored(self, entity_state: str) -> None:
        self._facts("channel", [(k,) for k in range(self.network.shape.width)])
        self._add(f"state_pair_0(A,A,K,{UNIT}) :- {ENTITY}(A), channel(K).")
        states = ["state_pair_0"]
        for i, layers in enumerate(zip(self.network.steps, self.network.scales, strict=True), 1):
            n, sender = f"pair_{i}", f"{states[-1]}(A,U,K,S), edge(U,C,V)"
            scale = self._layer(f"scale_{i}", layers[1], "V", entity_state, "")
            self._layer(n, layers[0], "A,V", states[-1], sender, "unscaled")
            self._add(_SCALE, n=n, scale=scale)
            self._add(_CLIP, v="A,V", total=f"product_{n}", after=f"state_{n}")
            states.append(f"state_{n}")
        weights = self._needed("relation")
        self._sum("anchor", "V", [entity_state], weights[[START]])
        self._sum("other", "V", [entity_state], weights[[END, PEERS]])
        self._add(_PEERS, n="other", v="V", i=1, state=entity_state, sender="U")
        self._sum("pair", "A,V", states[1:], np.r_[weights[PAIRS], weights[[PAIR_PEERS, MARKS]]])
        self._add(_PEERS, n="pair", v="A,V", i=len(states) - 1, state=states[-2], sender="A,U")
        self._marks("pair", "A,V", len(states), "edge(A,C,V)", self.network.relation_readout)
        self._marks("class", "V", 1, "feature(V,C)", self.network.class_readout)
        self._add(_ANCHORED_OUTPUTS)

    def _marks(self, n: str, v: str, block: int, fact: str, readout: Readout) -> None:
        marks = readout.marks.numpy()
        used = (marks >= 0) & (readout.weights[MARKS] > 0) & readout.can_reach(self.cutoff)[:, None]
        self._facts(f"mark_{n}", np.c_[np.argwhere(used), marks[used]].tolist())
        self._add(_MARKS, n=n, v=v, i=block, fact=fact)

    def _layer(
        self, n: str, layer: Layer, v: str, before: str | None, sender: str, after: str = "state"
    ) -> str:
        """The rules of ``Layer.forward``. Returns the name of its result."""
        mix = integers(layer.mix)
        self._facts(f"bias_{n}", list(enumerate(integers(layer.bias).tolist())), f"Layer {n}")
        if len(mix) and len(gates := _non_zero(integers(layer.gate) * mix.any(1))):
            self._facts(f"gate_{n}", gates)
            self._facts(f"mix_{n}", _non_zero(mix))
            self._add(_MESSAGES, n=n, v=v, sender=sender)
        if before and len(own := _non_zero(integers(layer.own))):
            self._facts(f"own_{n}", own)
            self._add(_OWN, n=n, v=v, before=before)
        if (layer.bias > 0).any():
            self._add(_RESTING, n=n, v=v)
        self._add(_STATE + _CLIP, n=n, v=v, total=f"total_{n}", after=f"{after}_{n}")
        return f"{after}_{n}"

    def _readout(self, kind: str, states: list[str], domain: str) -> None:
        self._sum(kind, self._vertex, states, self._needed(kind))
        self._add(_OUTPUTS, n=kind, v=self._vertex, domain=domain)

    def _needed(self, kind: str) -> np.ndarray:
        """State what each output's sum must reach, and return its weights by block and channel."""
        predicted, relations = self.language.model.allowed.max(1), self.network.relations
        readout = self.network.class_readout if kind == "class" else self.network.relation_readout
        used = predicted[relations:] if kind == "class" else predicted[:relations].repeat(2)
        used = used & readout.can_reach(self.cutoff)
        needed = readout.needed(self.cutoff) - UNIT * integers(readout.bias)
        rows = [(q, int(needed[q])) for q in np.flatnonzero(used).tolist()]
        self._facts(f"needed_{kind}", rows, f"Output Q fires when its sum reaches this: {kind}")
        weights, width = integers(readout.weight).T * used, self.network.shape.width
        return weights.reshape(len(weights) // width, width, len(used))

    def _sum(self, n: str, v: str, states: list[str], weights: np.ndarray) -> None:
        self._facts(f"weight_{n}", _non_zero(weights))
        for i, state in enumerate(states):
            self._add(_PART, n=n, v=v, i=i, state=state)
        self._add(_SUM, n=n, v=v)

    def _heads(self) -> Iterator[Rule]:
        relations = self.network.relations
        for p in np.flatnonzero(self.language.model.allowed.any(1)).tolist():
            if p >= relations:
                bodies = [self._atom("fires_class", X, *[0][: self._paired], p - relations)]
            else:
                sides = (X, Y, 2 * p), (Y, X, 2 * p + 1)
                bodies = [self._atom("fires_relation", *terms) for terms in sides]
            yield from (self.language.concluding(p, body) for body in bodies)

    def _add(self, template: str, **parts: object) -> None:
        rules = parse_program(template.format(**parts) if parts else template).rules
        self.rules += rewrite(rules, Atom, lambda atom: self._atom(atom.predicate, *atom.terms))

    def _facts(self, name: str, rows: list, comment: str = "") -> None:
        self.rules += [
            Rule(self._atom(name, *row), comment="" if i else comment) for i, row in enumerate(rows)
        ]

    def _atom(self, name: str, *terms: Variable | int | object) -> Atom:
        """A helper's atom, under a name that none of the graph's predicates has."""
        if name not in self._names:
            self._names[name] = self._taken.fresh(name)
        return Atom(self._names[name], terms)  # type: ignore[arg-type]


def _non_zero(values: np.ndarray) -> list[list[int]]:
    """The position and the value of each."""
    return np.c_[np.argwhere(values), values[values != 0]].tolist()
