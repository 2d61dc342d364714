import csv
import gzip
import io
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg2rules.encoders.reading import read_graph, read_triples
from kg2rules.encoders.source import File
from kg2rules.encoders.tables import PREDICTIONS_HEADER, read_table, write_table
from kg2rules.errors import InputError, Kg2RulesWarning

pytestmark = pytest.mark.filterwarnings("error")

TRIPLES = [("007", "likes", "NA"), ("7", "likes", "null"), ("NA", "knows", "007")]
BODY = "007,likes,NA\n7,likes,null\nNA,knows,007\n"
HEADER = "subject,predicate,object\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="graph.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_triples(File(path, **settings))

    return read


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|", " ", "   ", ", ", " ; "])
@pytest.mark.parametrize("header", ["", HEADER, "Head,Relation,Tail\n", "s,p,o\n", "# h,r,t\n"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_separators_headers_and_line_ends(read, separator, header, end):
    assert read((header + BODY).replace(",", separator).replace("\n", end), "g.txt") == TRIPLES


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + HEADER + BODY,
        "\ufeff" + BODY.strip(),
        "\n\n" + BODY.replace("\n", "\n \n") + ",,\n,,\n",
        "My knowledge graph\n\n" + HEADER + BODY,
        "Subject, predicate and object of each fact\n" + HEADER + BODY,
        "head_id,source,relation,tail_id\n007,web,likes,NA\n7,web,likes,null\nNA,web,knows,007\n",
        "Exported,on Monday,by hand\n" + HEADER + BODY,
        "sep=;\n" + BODY.replace(",", ";"),
        "# a comment\n" + BODY + "# another\n",
        "```csv\n" + HEADER + BODY + "```\n",
        BODY.replace("\n", ",\n"),
        '"007","likes","NA"\n"7", "likes", "null"\nNA,"knows" ,007\n',
        ",Target,note,SOURCE,relation\n0,NA,,007,likes\n1,null,x,7,likes\n2,007,y,NA,knows\n",
        "source_id,relation type,target_id\n" + BODY,
        HEADER + BODY.replace("NA,knows", HEADER + "NA,knows"),  # two files joined
        BODY + HEADER,  # sorted, header and all
        gzip.compress(BODY.encode()),
    ],
)
def test_ordinary_files_read_like_clean_ones(read, content):
    assert read(content) == TRIPLES


@pytest.mark.parametrize(
    "triples",
    [
        [('"Blue" Note', "a, b, c", '12"'), ("#tag", "c:\\new", "'tis")],
        [('"open', "r", "b"), ("c", "r", "d"), ('12"', "r", "e")],
        [("e\u0301", "関係", "\u212b"), ("a\u2028b", "-", "@x")],
        [("h", "r", "t"), ("t", "r", "u")],
        [("a", "type", "b"), ("source", "type", "target")],
        [("a", "r", "b"), ("a", "says", "from source to target, by type"), ("b", "r", "s,p,o")],
        [("hub", f"r{i}", f"e{i}") for i in range(2000)],
        [("head", "partOf", "body"), ("tail", "partOf", "body")],
    ],
)
def test_unquoted_names_stay_as_written(read, triples):
    assert read("".join("\t".join(triple) + "\n" for triple in triples), "g.tsv") == triples


def test_two_encodings_of_one_accent_are_one_name(read):
    assert {s for s, _, _ in read("e\u0301,r,a\n\u00e9,r,b\n")} == {"\u00e9"}


def test_rdf_type_gives_classes(tmp_path):
    (tmp_path / "g.tsv").write_text("a\trdf:type\tBook\n")
    assert read_graph(tmp_path / "g.tsv").classes == ["Book"]


@pytest.mark.parametrize(
    ("content", "message", "setting"),
    [
        (BODY.encode("utf-16"), "line 1: .*--charset", {"charset": "utf-16"}),
        (BODY.encode("utf-16-le"), "NUL.*--charset", {"charset": "utf-16-le"}),
        (f"\nCafé\n{HEADER}{BODY}".encode("cp1252"), "line 2: .*not UTF-8", {"charset": "cp1252"}),
        (BODY.replace(",", ":"), "line 1: .*--separator", {"separator": ":"}),
        ("source,how,target\n" + BODY, "header.*--columns", {"columns": "Source,how,target"}),
        ("1,007,likes,NA\n2,7,likes,null\n3,NA,knows,007\n", "--columns", {"columns": "2,3,4"}),
    ],
)
def test_the_message_names_the_option_that_settles_it(read, content, message, setting):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **setting) == TRIPLES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BODY + "Lee, Ann,likes,NA\n", "line 4: expected 3 cells.*quotes"),
        (BODY + "a,likes\n", "line 4: expected 3 cells"),
        ("a b c\nAnn Lee likes b\nd e f\n", "line 2: expected 3 cells"),
        ("a,1;b;c,2\n", "comma or semicolon.*--separator"),
        ("source,target\na,b\n", "--columns"),
        ("Source,Target,Type,Label\na,b,Directed,likes\n", "--columns"),
        ("kind,shown,x,y\n" + "k,s,a,b\nk,s,b,c\n" * 3, "no header that names"),
        ("".join(f"e{i},e{i + 1},r{i % 2}\n" for i in range(30)), "--columns 1,3,2"),
        ("".join(f"r{i % 2},e{i},e{i + 1}\n" for i in range(30)), "--columns 2,1,3"),
        (b"PK\x03\x04...", "save the sheet as CSV"),
        (gzip.compress(BODY.encode())[:-9], "incomplete gzip"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BODY + "a,likes,\n", "left out 1 row.*line 4"),
        (BODY.replace("\n", ",0.5\n"), "first 3 of its 4 columns"),
        ("who,verb,what\n" + BODY * 2, "--columns who,verb,what"),
        (BODY + "a,Likes,b\n", "'likes' and 'Likes'"),
        (BODY + "a b,likes,a\u00a0b\n", "different names"),
    ],
)
def test_doubts_are_voiced(read, content, message):
    with pytest.warns(Kg2RulesWarning, match=message):
        assert set(TRIPLES) <= set(read(content))


def test_a_known_header_outranks_settings_meant_for_another_file(read):
    assert read(HEADER + BODY, columns="who,verb,what") == TRIPLES
    assert read(HEADER + BODY, columns="1,3,2", separator=";") == TRIPLES


def test_any_table(tmp_path):
    (tmp_path / "t.csv").write_text('Molecules\nname;SMILES\n"a;b";CC\n\nc;O\n')
    table = read_table(tmp_path / "t.csv", lambda cells: "SMILES" in cells)
    assert table.header == (2, ["name", "SMILES"])
    assert list(table.rows) == [(3, ["a;b", "CC"]), (5, ["c", "O"])]


names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1) | st.text(
    "\t\n\r\"' ,;=+-@#\\1e\u0301\u00e9\ufeff", min_size=1
)
triple_lists = st.lists(st.tuples(names, names, names), max_size=6)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(triple_lists)
def test_any_names_survive_the_predictions_file(tmp_path_factory, triples):
    path = tmp_path_factory.getbasetemp() / "predictions.tsv"
    assert write_table(path, PREDICTIONS_HEADER, [(*t, 0.5) for t in triples]) == len(triples)
    assert read_triples(path) == triples
    with open(path, encoding="utf-8", newline="") as stream:
        rows = list(csv.reader(stream, delimiter="\t"))
    assert [len(row) for row in rows] == [4] * (len(triples) + 1)
    for cell in (cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))):
        float(cell)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(*[st.text('ab"\n,;\t ', min_size=1)] * 3)), st.sampled_from(",;"))
def test_reads_what_the_csv_module_writes(tmp_path_factory, triples, separator):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writerows([("subject", "relation", "object"), *triples])
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    path.write_text(text.getvalue(), newline="")
    with warnings.catch_warnings(action="ignore"):
        assert read_triples(path) == triples
