"""Random stratified programs, and awkward names."""

from dataclasses import replace

from hypothesis import strategies as st

from kg2rules.datalog.syntax import (
    ANONYMOUS,
    Aggregate,
    Arithmetic,
    Atom,
    Comparison,
    Element,
    Extreme,
    Negation,
    Program,
    Rule,
    Variable,
)

NUMBERS, STRINGS = [-2, 0, 1, 2, 3], ["a", "b", "B", "é", "1"]
TESTS = ["=", "!=", "!=", "<", "<=", ">", ">="]
AWKWARD = [
    '"',
    "\\",
    "'",
    "\n",
    "\r",
    "\t",
    "%*",
    "*%",
    "\u2028",
    "\\u0022",
    "007",
    "not",
    ". ",
    "é",
]

names = (
    st.lists(
        st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0")),
        min_size=1,
        max_size=3,
    )
    .map("".join)
    .filter(bool)
)


def random_program(random, recursive):
    """Layers of rules for the naive evaluator, the program with shuffled bodies, and facts."""
    facts = {}
    for name, arity in [("e", 2), ("f", 2), ("g", 1), ("t", 3)]:
        pools = random.choices([NUMBERS, NUMBERS, STRINGS, NUMBERS + STRINGS], k=arity)
        size = random.choice([0, 4, 8, 8, 12, 12])
        facts[name] = {tuple(map(random.choice, pools)) for _ in range(size)}
    lower, layers = [("e", 2), ("f", 2), ("g", 1), ("t", 3)], []
    for level in range(3):
        own = [(f"{stem}{level}", random.choice([0, 1, 1, 2, 2, 2])) for stem in ("pq", "pQ")]
        if random.random() < 0.1 and level == 0:
            own[0] = ("e", 2)
        cyclic = recursive and random.random() < 0.6
        below = [signature for signature in lower if signature not in own]
        maker = _Maker(random, below, own * 2 if cyclic else [])
        layers.append([maker.rule(*head) for head in own for _ in range(random.randint(1, 3))])
        lower += own
    rules = [replace(r, body=tuple(random.sample(r.body, len(r.body)))) for x in layers for r in x]
    return layers, Program(tuple(random.sample(rules, len(rules)))), facts


class _Maker:
    def __init__(self, random, lower, peers):
        self.random, self.lower, self.peers = random, lower, peers

    def rule(self, name, arity):
        bound = []
        body = self.conjunction(self.lower + self.peers, "XYZW", bound, self.random.randint(0, 3))
        for result in map(Variable, "MN"):
            if self.random.random() < 0.25:
                body.append(self.computed(result, bound))
        # In a cycle, no new constant may reach a head.
        terms = [self.term(bound, 0 if self.peers else 1) for _ in range(arity)]
        return Rule(Atom(name, tuple(terms)), tuple(body))

    def conjunction(self, predicates, letters, bound, size):
        pick, body = self.random.choice, []
        for name, arity in self.random.choices(predicates, k=size):
            pool = [*map(Variable, letters), *bound, ANONYMOUS] * 2 + [self.term(bound, 1)]
            body.append(Atom(name, tuple(pick(pool) for _ in range(arity))))
            bound += [t for t in body[-1].terms if isinstance(t, Variable) and t != ANONYMOUS]
        if self.random.random() < 0.3:
            name, arity = pick(self.lower)
            terms = [
                pick([ANONYMOUS, self.term(bound, 0), self.term(bound, 1)]) for _ in range(arity)
            ]
            body.append(Negation(Atom(name, tuple(terms))))
        if self.random.random() < 0.3:
            body.append(Comparison(pick(TESTS), self.term(bound, 1), self.term(bound, 1)))
        return body

    def computed(self, result, bound):
        pick = self.random.choice
        assigns = not self.peers and self.random.random() < 0.7
        left, test = (result, "=") if assigns else (self.term(bound, 1), pick(TESTS))
        if self.random.random() < 0.3:
            literal = Comparison(test, left, self.term(bound, 2))
        else:
            elements = tuple(self.element(bound) for _ in range(pick([0, 1, 1, 1, 2, 3])))
            literal = Aggregate(left, test, pick(["count", "sum", "min", "max"]), elements)
        bound += [result] * 3 * assigns
        return literal

    def element(self, outer):
        bound = list(outer)
        condition = self.conjunction(self.lower, "KL", bound, self.random.randint(0, 2))
        terms = [self.term(bound, 1) for _ in range(self.random.randint(1, 2))]
        return Element(tuple(terms), tuple(condition))

    def term(self, bound, depth):
        if depth and self.random.random() < 0.15 * depth:
            operator = self.random.choice("+-*/")
            return Arithmetic(operator, self.term(bound, depth - 1), self.term(bound, depth - 1))
        if bound and self.random.random() < 0.85:
            return self.random.choice(bound)
        return self.random.choice([*NUMBERS * 2, *STRINGS, *Extreme])
