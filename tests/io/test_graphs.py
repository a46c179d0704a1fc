import gzip
import re
import socket
import subprocess
import sys
from itertools import product

import networkx as nx
import pandas as pd
import pytest

from ddecon import InputError
from ddecon.io import graphs_xml
from ddecon.io.graphs import read_graph
from ddecon.io.write_graph import write_graphml

EDGES = [("007", "NA"), ("NA", "1e5"), ("7157", "1e5"), ("7157", "TNFα")]


def lines(template, header=None):
    body = [template.format(a, b, i + 1) for i, (a, b) in enumerate(EDGES)]
    return "\n".join([header] * bool(header) + body) + "\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="graph.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        lines("{}\t{}", "source\ttarget"),
        lines("{}\t{}"),
        lines("{} {}"),
        lines("{},{},0.5"),
        lines("{},,{}"),
        lines("{1},{0}", "Target,Source"),
        lines("{0},activates,{1}", "source node,interaction,target node"),
        lines("{};{};0,5;;", "From;To;Weight;;").replace("\n", "\r\n").encode("utf-8-sig"),
        lines("{}\t{}", "TF\tTarget").encode("utf-16"),
        lines('"{2}","{0}","{1}"', '"","from","to"'),
        lines('"{2}","{0}","{1}"', '"","V1","V2"'),
        lines('"{2}" "{0}" "{1}"', '"from" "to"'),
        lines('"{2}" "{0}" "{1}"', '"upstream" "downstream"'),
        lines("{}\t{}", "gene_a\tgene_b"),
        lines("{}\t{}", "# made by hand\n#source\ttarget"),
        lines(" {} , {} \n,", "Our pathway,\n,\nsource,target"),
        lines("{},{}", "Our pathway"),
        lines("{},{},1", "source,target,weight") + "Total,,4\n",
        lines("{},{},+", "up,down,direction"),
        lines("{},{}", "source,sink"),
        gzip.compress(lines("{}\t{}", "source\ttarget").encode()),
    ],
    ids=lambda _: "",
)
def test_edge_lists_as_people_save_them(saved, content):
    graph = read_graph(saved(content))
    assert list(graph.edges) == EDGES
    assert len(graph) == 5


def test_a_column_of_directions(saved, caplog):
    text = (
        "Gene1,Gene2,Annotation,Direction\nA,B,activated by,<-\nB,C,activate,->\nC,D,inhibited by,|-\nC,E,predicted,-\n"
    )
    graph = read_graph(saved(text + "E,F,complex,<->\n"))
    expected = {("B", "A", 1), ("B", "C", 1), ("D", "C", -1), ("E", "F", 0), ("F", "E", 0)}
    assert set(graph.edges(data="sign")) == expected
    assert graph.graph["left_out"] == [("C", "E", "undirected")]
    assert list(read_graph(saved("Kind,Genes,\nDirection,Gene2,Gene1\n<-,B,A\n")).edges) == [("B", "A")]
    assert "undirected (1): 'C – E'" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "from,to,weight\nA,B,0.5\nB,C,-1\nC,D,0\n",
        "from,to,type,effect\nA,B,PPrel,activation\nB,C,PPrel,inactivates\nC,D,PPrel,unknown\n",
        "source,target,is_directed,is_stimulation,is_inhibition\nA,B,1,1,0\nB,C,1,0,1\nC,D,1,1,1\nA,D,0,0,0\n",
        "from,to,sign\nA,B,+\nB,C,-\nC,D,+\nC,D,-\n",
    ],
)
def test_signs(saved, content):
    assert list(read_graph(saved(content)).edges(data="sign")) == [("A", "B", 1), ("B", "C", -1), ("C", "D", 0)]


@pytest.mark.parametrize(
    ("content", "name"),
    [("#node1\tnode2\tcombined_score\nA\tB\t0.9\nB\tC\t0.8\n", "string.tsv"), ("B interacts-with A C\n", "g.sif")],
)
def test_associations_give_an_undirected_graph(saved, content, name):
    assert nx.utils.graphs_equal(read_graph(saved(content, name)), nx.path_graph("ABC"))


def test_kgml_relations_with_no_direction_or_no_interaction(saved):
    kinds = [
        ["activation"],
        ["binding/association"],
        ["inhibition", "missing interaction"],
        ["dissociation", "repression"],
    ]
    text = "".join(f'<entry id="{i}" name="hsa:{i}" type="gene"/>' for i in range(5))
    for i, names in enumerate(kinds):
        subtypes = "".join(f'<subtype name="{name}"/>' for name in names)
        text += f'<relation entry1="{i}" entry2="{i + 1}">{subtypes}</relation>'
    graph = read_graph(saved(f"<pathway>{text}</pathway>", "g.xml"))
    assert list(graph.edges(data="sign")) == [("0", "1", 1), ("3", "4", -1)]
    assert graph.graph["left_out"] == [("1", "2", "undirected"), ("2", "3", "missing interaction")]


def test_an_edge_list_in_a_workbook(tmp_path):
    pd.DataFrame([(7157, "MDM2")], columns=["from", "to"]).to_excel(tmp_path / "g.xlsx")
    assert list(read_graph(tmp_path / "g.xlsx").edges) == [("7157", "MDM2")]


@pytest.mark.parametrize("first", ["gene1 gene2", "a b", "X1 X2"])
def test_a_first_edge_that_looks_like_a_header(saved, first):
    assert read_graph(saved(f"{first}\n{first.replace('1', '3').replace('b', 'c')}\n")).number_of_edges() == 2


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        ("", "g.tsv", "empty"),
        ("A\nB\nC\n", "g.tsv", "one column"),
        ("source\ttarget\nA\tB\nB C\nC\tD\n", "g.tsv", "line 3"),
        ("source,target\nA,B\n,C\n", "g.csv", "line 3"),
        ("A\tpp\tB\nB\tpp\tC\n", "g.txt", "which columns"),
        ("1,A,B\n2,B,C\n", "g.csv", "which columns"),
        ("\tA\tB\tC\nA\t0\t1\t0\nB\t0\t0\t1\nC\t0\t0\t0\n", "g.tsv", "adjacency matrix"),
        ("source,weight\nA,1\nB,2\n", "g.csv", "no column of targets"),
        ("A,0.5\nB,-2\n", "g.csv", "no column of targets"),
        ("from,to,direction\nA,B,->\nB,C,?\n", "g.csv", r"direction '\?'"),
        ("pathway,from,to\nx,A,B\ny,B,C\n", "g.csv", "2 pathways.*ddecon scan"),
        ("A pp B\nB C\n", "g.sif", "line 2"),
        ("<graphml><graph>", "g.graphml", "cut short"),
        ('<?xml version="1.0"?><sbml/>', "g.xml", "neither GraphML nor KGML"),
        ('<graphml><graph><node id="a"><data key="k"/></node></graph></graphml>', "g.xml", "no key k"),
        ('<pathway><entry id="1" name="ko:K1" type="ortholog"/></pathway>', "g.xml", "your organism"),
    ],
)
def test_what_cannot_be_read_says_why(saved, content, name, words):
    with pytest.raises(InputError, match=words):
        read_graph(saved(content, name))


@pytest.mark.parametrize(("gap", "lone"), [("\t", "a lone node"), ("  ", "lone")])
def test_sif(saved, gap, lone):
    graph = read_graph(saved(f"A|pd|B|C\r\n{lone}\r\n\r\nC|pp|007\r\n".replace("|", gap), "g.sif"))
    assert list(graph.edges) == [("A", "B"), ("A", "C"), ("C", "007")]
    assert lone in graph


def test_graphml_by_networkx(tmp_path):
    nx.write_graphml(nx.DiGraph(EDGES), tmp_path / "g.graphml")
    assert list(read_graph(tmp_path / "g.graphml").edges) == EDGES
    nx.write_graphml(nx.Graph(EDGES), tmp_path / "g.graphml")
    assert not read_graph(tmp_path / "g.graphml").is_directed()


def test_a_control_character_still_gives_valid_graphml(tmp_path):
    names = ["a\x01b", "a\x02b"]
    edges = pd.DataFrame({"source": names[:1], "target": names[1:], "note": ["\x0b"]})
    write_graphml(pd.DataFrame({"name": names}, names), edges, tmp_path / "g.graphml")
    assert list(read_graph(tmp_path / "g.graphml").edges) == [("a\\x01b", "a\\x02b")]


def test_graphml_by_igraph(tmp_path, need):
    script = 'igraph::write_graph(igraph::make_graph(c("007", "B", "B", "A&B")), "g.graphml", "graphml")'
    subprocess.run([need("Rscript"), "-e", script], cwd=tmp_path, check=True)
    assert list(read_graph(tmp_path / "g.graphml").edges) == [("007", "B"), ("B", "A&B")]


KGML = """<?xml version="1.0"?>
<!DOCTYPE pathway SYSTEM "http://127.0.0.1:{port}/KGML.dtd">
<pathway name="path:hsa00001">
  <entry id="1" name="hsa:10 hsa:11" type="gene"><graphics name="LABEL, ALIAS..."/></entry>
  <entry id="2" name="hsa:20" type="gene"/>
  <entry id="3" name="hsa:30" type="gene"/>
  <entry id="4" name="undefined" type="group"><component id="2"/><component id="3"/>
    <component id="5"/></entry>
  <entry id="5" name="cpd:C00001" type="compound"/>
  <entry id="6" name="path:hsa00002" type="map"/>
  <entry id="7" name="hsa:70" type="gene"/>
  <relation entry1="1" entry2="4" type="PPrel"/>
  <relation entry1="5" entry2="7" type="PCrel"/>
  <relation entry1="2" entry2="6" type="maplink"/>
</pathway>"""


def test_kgml_expands_entries_and_groups_and_fetches_nothing(saved, caplog):
    with socket.create_server(("127.0.0.1", 0)) as server:
        graph = read_graph(saved(KGML.format(port=server.getsockname()[1]), "g.xml"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert set(graph.edges) == set(product(["10", "11"], ["20", "30"]))
    assert set(graph) == {"10", "11", "20", "30", "70"}
    assert "Left out 2 relations" in caplog.text


def test_oversized_graphs_are_refused_in_little_memory_and_time(saved):
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
    genes = " ".join(f"hsa:{i}" for i in range(30_000))
    loop = '<relation entry1="0" entry2="0"/></pathway>'
    groups = "".join(f'<entry id="{i}" type="group">{f"""<component id="{i + 1}"/>""" * 9}</entry>' for i in range(30))
    private = saved("private").as_uri()
    cases = {
        "entities": f'<!DOCTYPE graphml [<!ENTITY e0 "x">{entities}]><graphml>&e10;</graphml>',
        "XML entities": f'<!DOCTYPE pathway [<!ENTITY e SYSTEM "{private}">]><pathway>&e;</pathway>',
        "nesting": "<graphml>" + "<graph>" * 100_000,
        "edges": f'<pathway><entry id="0" type="gene" name="{genes}"/>{loop}',
        "members": f'<pathway>{groups}<entry id="30" type="gene" name="{genes}"/>{loop}',
        "groups": f'<pathway><entry id="0" type="gene" name="hsa:1"><component id="0"/></entry>{loop}',
    }
    script = """if True:
        import resource, sys, psutil
        from ddecon import InputError
        from ddecon.io.graphs import read_graph
        me = psutil.Process()
        resource.setrlimit(resource.RLIMIT_AS, (me.memory_info().vms + 400_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (int(me.cpu_times().user) + 10,) * 2)
        for path in sys.argv[1:]:
            try:
                read_graph(path)
            except InputError as error:
                print(error)"""
    paths = [saved(text, f"{i}.xml") for i, text in enumerate(cases.values())]
    said = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    for words, line in zip(cases, said.stdout.splitlines(), strict=True):
        assert words in line


def test_the_limit_on_elements(saved, monkeypatch):
    monkeypatch.setattr(graphs_xml, "ELEMENTS", 100)
    with pytest.raises(InputError, match="more than 100 elements"):
        read_graph(saved("<graphml>" + "<node/>" * 200))


@pytest.mark.parametrize(
    ("name", "nodes"), [("als_190.tsv", 190), ("mapk.tsv", None), ("kegg_interactome.tsv.gz", 5007)]
)
def test_published_edge_lists(shared, name, nodes):
    table, graph = (pd.read_table(shared / "data/graphs" / name, dtype=str), read_graph(shared / "data/graphs" / name))
    assert set(graph.edges) == set(table.itertuples(index=False, name=None))
    assert len(graph) == (nodes or table.stack().nunique())


def test_published_sif(shared):
    rows = [line.split() for line in (shared / "data/graphs/galFiltered.sif").read_text().splitlines()]
    graph = read_graph(shared / "data/graphs/galFiltered.sif")
    assert set(graph.edges) == {(row[0], target) for row in rows for target in row[2:]}
    assert set(graph) == {name for row in rows for name in row[:1] + row[2:]}


@pytest.mark.parametrize(("name", "edge"), [("hsa05224", ("2099", "595")), ("hsa04010", ("5604", "5594"))])
def test_published_kgml(shared, name, edge):
    path = shared / f"data/graphs/{name}.xml"
    text, graph = path.read_text(), read_graph(path)
    entries = re.findall(r'<entry id="(\d+)" name="([^"]*)"(.*?)</entry>', text, re.DOTALL)
    genes = {key: re.findall(r"\bhsa:(\d+)", names) for key, names, _ in entries}
    for key, _, body in entries:
        genes[key] += [gene for part in re.findall(r'component id="(\d+)"', body) for gene in genes[part]]
    directed, others = set(), set()
    for a, b, body in re.findall(r'entry1="(\d+)" entry2="(\d+)"(.*?)</relation>', text, re.DOTALL):
        kinds = set(re.findall(r'subtype name="([^"]*)"', body))
        is_other = "missing interaction" in kinds or kinds in ({"binding/association"}, {"dissociation"})
        (others if is_other else directed).update(product(genes[a], genes[b]))
    assert set(graph.edges) == directed
    assert {edge[:2] for edge in graph.graph["left_out"]} == others - directed
    assert set(graph) == set().union(*genes.values())
    assert graph.has_edge(*edge)
