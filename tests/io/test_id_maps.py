"""ID maps as users save them, and many pathways in one place."""

import networkx as nx
import pandas as pd
import pytest

import ddecon
from ddecon.io.id_maps import match_ids
from ddecon.io.pathway_sets import read_pathways

ENSEMBL = ["ENSG00000146648.17", "ENSG00000133703.11", "ENSG00000157764.3"]
HGNC = (
    "hgnc_id\tsymbol\tname\talias_symbol\tentrez_id\tensembl_gene_id\tuniprot_ids\n"
    "HGNC:3236\tEGFR\tepidermal growth factor receptor\tERBB1|ERRP\t1956\tENSG00000146648\tP00533\n"
    "HGNC:6407\tKRAS\tKRAS proto-oncogene, GTPase\t\t3845\tENSG00000133703\tP01116|Q00000\n"
    "HGNC:1\tNONE\twithdrawn\t\t\t\t\n"
)


def features(ids, **columns):
    return pd.DataFrame(columns, pd.Index(ids))


@pytest.mark.parametrize(
    ("ids", "new"),
    [(ENSEMBL, ENSEMBL[:2]), (["EGFR", "KRAS"], ["EGFR", "KRAS"]), (["3845", "1956"], ["1956", "3845"])],
)
def test_a_table_of_many_columns_finds_both_kinds_of_id(tmp_path, ids, new):
    (tmp_path / "hgnc.tsv").write_text(HGNC)
    graph = nx.DiGraph([("1956", "3845", {"sign": -1})])
    matching = match_ids(graph, features(ids), tmp_path / "hgnc.tsv")
    assert list(matching.renamed(graph).edges(data="sign")) == [(*new, -1)]
    assert [matching.symbols.get(name, name) for name in new] == ["EGFR", "KRAS"]


@pytest.mark.parametrize(
    "text",
    [
        "1,a\n2,b\n2,c\n",
        "a\t1\nb\t2\nc\t2\n",
        "old,new\n1,a\n2,b /// c\n",
        '"","old","new"\n"1","2","b"\n"2","1","a"\n"3","2","c"\n',
        "old\tnew\n1\t2\tb\n2\t1\ta\n3\t2\tc\n",
    ],
)
def test_two_columns_however_saved(tmp_path, text):
    (tmp_path / "map.txt").write_text(text)
    assert match_ids(["1", "2"], features(list("abc")), tmp_path / "map.txt").new_ids == {"1": ["a"], "2": ["b", "c"]}


def test_versions_and_the_matrixs_symbols_need_no_map():
    annotated = features(ENSEMBL, gene_name=["EGFR", "KRAS", None])
    by_id = match_ids(["ENSG00000146648", "ENSG00000157764.14"], annotated)
    assert by_id.new_ids == {"ENSG00000146648": ENSEMBL[:1], "ENSG00000157764.14": ENSEMBL[2:]}
    assert by_id.symbols == {ENSEMBL[0]: "EGFR"}
    assert match_ids(["KRAS"], annotated).new_ids == {"KRAS": ENSEMBL[1:2]}


def test_a_data_frame_whose_numbers_became_floats():
    table = pd.DataFrame({"entrez": [1956.0, None], "symbol": ["EGFR", "NONE"]})
    assert match_ids(["1956"], features(["EGFR"]), table).new_ids == {"1956": ["EGFR"]}


def test_a_map_for_another_graph():
    with pytest.raises(ddecon.InputError, match="none of the graph's IDs"):
        match_ids(["x"], features(["a"]), {"y": "a"})


def test_a_table_and_a_folder_give_the_same_pathways(tmp_path):
    (tmp_path / "all.csv").write_text("Pathway,source,target,weight\np 1,a,b,1\nq,b,c,-1\np 1,b,c,-1\n")
    (folder := tmp_path / "folder").mkdir()
    (folder / "p 1.sif").write_text("a activates b\nb inhibits c\n")
    (folder / "q.tsv").write_text("source\ttarget\tsign\nb\tc\t-1\n")
    (folder / "README.txt").write_text("From somewhere.")
    for source in tmp_path / "all.csv", folder:
        edges = {name: list(graph.edges(data="sign")) for name, graph in read_pathways(source).items()}
        assert edges == {"p 1": [("a", "b", 1), ("b", "c", -1)], "q": [("b", "c", -1)]}
    (folder / "q.sif").write_text("a activates b\n")
    with pytest.raises(ddecon.InputError, match="two pathways called 'q'"):
        read_pathways(folder)
