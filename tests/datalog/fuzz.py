"""Mutated rule files and goals. For a long run: ``python -m tests.datalog.fuzz ROUNDS [SEED]``."""

import random
import sys
import time
from collections import Counter

from kg2rules.datalog.analysis import validate
from kg2rules.datalog.parser import parse_goal, parse_program
from kg2rules.datalog.printer import program_text
from kg2rules.datalog.rewrites import decomposed
from kg2rules.datalog.rule_files import parse_rules
from kg2rules.errors import Kg2RulesError

SAMPLES = [
    (parse_rules, '% c\n#defined t/3.\nv(X,Y) :- t(X,"a\\"b",Y), not u(Y,_), X != Y.\n#show v/2.'),
    (parse_rules, "s(X,N*2-1) :- p(X), N = #sum { W,K : q(X,K,W), W > -3; 0 }. %* b *% p(#inf)."),
    (parse_goal, "h(X) :- p(ex:a,<u:v>,X). h(X), 1 <= #count { Y : q(Y), not Y = _:b } < 4"),
    (parse_rules, "7\t2\t0.28\tr(X,Y) <= p(X,A), q(Y,A)\n9\t3\t0.5\tb(X,c) <= l(X,d_(e))\n"),
    (parse_rules, "Rule\tHead\n?a  <u:p>  ?f  ?f  q  ?b   => ?a  r  ?b\t0.1\t0.5\t0.6\t12\n"),
]
PIECES = [
    *"()[]{},.:;\"'\\%*#_?@<>=!-+/| \t\r\n\0\ud800\ufeff\u2028é٣²09AXa",
    *(":-", "not ", "#min{", "#show ", "%*", "*%", "<=", "=>", "ex:", "1e9", "9" * 12, "nan"),
]


def mutated(text, random):
    for _ in range(random.choice([1, 1, 2, 3, 8])):
        start = random.randrange(len(text) + 1)
        end = start + random.choice([0, 0, 1, 1, 2, 10])
        donor = random.choice(SAMPLES)[1]
        offset = random.randrange(len(donor))
        pieces = ["", random.choice(PIECES), donor[offset : offset + random.randint(1, 12)]]
        repeats = 3000 if random.random() < 0.01 else 1
        text = text[:start] + random.choice(pieces) * repeats + text[end:]
    return text[:50_000]


def fuzz(random, rounds):
    """Whatever is read must print, and read back the same. Returns counts of the outcomes."""
    outcomes = Counter()
    for _ in range(rounds):
        parse, sample = random.choice(SAMPLES)
        text, start = mutated(sample, random), time.process_time()
        try:
            program = parse(text, prefixes={"ex": "http://example.org/"})
            validate(program.rules)
        except Kg2RulesError:
            outcomes["refused"] += 1
        else:
            assert parse_program(program_text(program)) == program, text
            validate(decomposed(program.rules))
            outcomes["read"] += 1
        milliseconds = round(1000 * (time.process_time() - start))
        outcomes["slowest ms"] = max(outcomes["slowest ms"], milliseconds)
    return outcomes


if __name__ == "__main__":
    print(dict(fuzz(random.Random(" ".join(sys.argv[2:])), int(sys.argv[1]))))
