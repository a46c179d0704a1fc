"""Graphs in XML: GraphML and KEGG's KGML."""

import logging
from io import StringIO
from itertools import product
from typing import Any, cast
from xml.etree.ElementTree import Element, ParseError

import networkx as nx
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from ddecon.errors import InputError
from ddecon.io.edges import Edge, common_sign, fault_of, graph_of_edges, sign_of
from ddecon.io.limits import check_limit
from ddecon.io.paths import Location
from ddecon.io.text import read_text

log = logging.getLogger(__name__)

EDGES = 2_000_000
ELEMENTS = 5_000_000
DEPTH = 50

#: The `interaction` of an edge that stands for a covariance, and so is no part of the pathway.
BOWFREE = "bow-free"


def read_xml_graph(path: Location) -> Any:
    """Read GraphML or KGML. No DTD is fetched, and a file that declares entities is refused."""
    text = read_text(path).lstrip()
    root = _parse(path, text)
    if root.tag not in ("graphml", "pathway"):
        raise InputError(f"{path} is XML, but neither GraphML nor KGML: it starts with <{root.tag}>.")
    try:
        return _graphml(text, str(path)) if root.tag == "graphml" else _kgml(root, str(path))
    except InputError:
        raise
    except (nx.NetworkXError, ValueError) as error:
        raise InputError(f"{path} is not GraphML that ddecon can read: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} lacks {error}, an attribute or an ID that it refers to.") from error


def _parse(path: Location, text: str) -> Element:
    """The document, without namespaces, once it is known to be within the limits."""
    depth = count = 0
    try:
        for event, element in iterparse(StringIO(text), ("start", "end")):
            depth += 1 if event == "start" else -1
            if event == "start":
                element.tag = element.tag.rpartition("}")[2]
                check_limit(str(path), depth, DEPTH, "levels of nesting")
                check_limit(str(path), count := count + 1, ELEMENTS, "elements")
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities, which no graph needs and ddecon refuses.") from error
    except ParseError as error:
        raise InputError(f"{path} is cut short or is not valid XML: {error}.") from error
    return cast(Element, element)


def _graphml(text: str, name: str) -> Any:
    """Nodes go by their `name` attribute where all have one, as igraph and Cytoscape write them."""
    written = nx.parse_graphml(text, force_multigraph=True)
    check_limit(name, written.number_of_edges(), EDGES, "edges")
    names = {node: str(own).strip() for node, own in written.nodes(data="name", default="")}
    if not all(names.values()):
        names = {node: node for node in written}
    fault = None if written.is_directed() else "undirected"
    edges = []
    for source, target, attributes in written.edges(data=True):
        if attributes.get("interaction") != BOWFREE:
            word = attributes.get("sign", attributes.get("weight"))
            edges.append(Edge(names[source], names[target], None if word is None else sign_of(str(word)), fault))
    graph = graph_of_edges(edges, name, names.values())
    graph.add_nodes_from((names[node] for node, latent in written.nodes(data="latent") if latent is True), latent=True)
    return graph


def _kgml(root: Element, name: str) -> Any:
    """Each relation joins every gene of one entry to every gene of the other. `hsa:2099` becomes `2099`."""
    entries = {entry.attrib["id"]: entry for entry in root.iterfind("entry")}
    genes = {
        key: [gene.rpartition(":")[2] for gene in entry.attrib["name"].split()] if entry.get("type") == "gene" else []
        for key, entry in entries.items()
    }
    if not any(genes.values()):
        raise InputError(f"{name} has no genes. Take the pathway's map for your organism, such as hsa04010.")
    listed = 0

    def members(key: str, depth: int = 0) -> list[str]:
        nonlocal listed
        check_limit(name, depth, DEPTH, "levels of nesting in its groups")
        check_limit(name, listed := listed + 1 + len(genes[key]), EDGES, "members in its relations")
        parts = entries[key].iterfind("component")
        return genes[key] + [gene for part in parts for gene in members(part.attrib["id"], depth + 1)]

    relations = root.findall("relation")
    ends = [[members(relation.attrib[end]) for end in ("entry1", "entry2")] for relation in relations]
    check_limit(name, sum(len(first) * len(second) for first, second in ends), EDGES, "edges")
    edges = []
    for relation, (sources, targets) in zip(relations, ends, strict=True):
        kinds = [subtype.get("name", "") for subtype in relation.iterfind("subtype")]
        sign = common_sign(map(sign_of, kinds)) if kinds else None
        fault = fault_of(kinds)
        edges += [Edge(source, target, sign, fault) for source, target in product(sources, targets)]
    if others := sum(not all(pair) for pair in ends):
        log.warning(f"Left out {others:,} relations of {name} that involve a compound or another map.")
    return graph_of_edges(edges, name, (gene for own in genes.values() for gene in own))
