"""A picture, read back from the SVG that Graphviz makes of it."""

from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


class Seen:
    """The words and the fill colours of each node, edge and box. Connectors are not nodes."""

    def __init__(self, picture):
        self.root = ElementTree.fromstring(picture if isinstance(picture, bytes) else picture.pipe("svg"))
        self.nodes, self.edges, self.boxes = (self._words(kind) for kind in ("node", "edge", "cluster"))

    def _groups(self, kind):
        groups = [group for group in self.root.iter(f"{SVG}g") if group.get("class") == kind]
        groups = [group for group in groups if kind != "node" or "_" not in _id(group)]
        return sorted(groups, key=lambda group: _id(group).zfill(20))

    def _words(self, kind):
        texts = [[text.text for text in _texts(group)] for group in self._groups(kind)]
        return [[word.replace("\xa0", " ") for word in words] for words in texts]

    def node(self, title):
        [words] = [words for words in self.nodes if words[0] == title]
        return words[1:]

    def fills(self, title):
        group = self._groups("node")[[words[0] for words in self.nodes].index(title)]
        return {part.get("fill") for part in group}

    @property
    def names(self):
        """Each node's title, up to its formula."""
        return [words[0].partition(" =")[0] for words in self.nodes]

    def place(self, name):
        """The (x, y) of a node's title, with y running down."""
        text = _texts(self._groups("node")[self.names.index(name)])[0]
        return float(text.get("x")), float(text.get("y"))

    def readers(self, name):
        """The names of the nodes that a node's edges lead to."""
        names = dict(zip(map(_id, self._groups("node")), self.names))
        ends = [_id(group).split("->") for group in self._groups("edge")]
        return [names[head] for tail, head in ends if names.get(tail) == name]

    @property
    def outlines(self):
        """Where each node's border runs."""
        return [group.find(f"{SVG}path").get("d") for group in self._groups("node")]

    @property
    def font_on_a_slide(self):
        """The smallest text in pixels, when the picture is fitted to 1920 x 1080."""
        _, _, width, height = map(float, self.root.get("viewBox").split())
        return min(float(text.get("font-size")) for text in _texts(self.root)) * min(
            1920 / width, 1080 / height
        )


def _id(group):
    return group.find(f"{SVG}title").text


def _texts(group):
    return [text for text in group.iter(f"{SVG}text") if text.get("fill") not in ("transparent", "none")]
