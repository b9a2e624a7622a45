"""The pieces of a page. Whatever is not `Html` is text, and is escaped; pictures are held in the page."""

import base64
import html
import io
import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from importlib import resources

from matplotlib.image import imsave

from plait.formats._diagram import legible
from plait.formats._images import Pixels
from plait.plots._figure import Figure

_LONGEST_TEXT = 1_000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_LEAST_SCALE = 0.62  # A picture that would have to shrink more than this scrolls instead, so that it stays legible.


class Html(str):
    """Markup that plait wrote."""


def element(tag: str, *content: object, **attributes: object) -> Html:
    given = "".join(f' {name.rstrip("_")}="{html.escape(str(value))}"' for name, value in attributes.items())
    inner = " ".join(part if isinstance(part, Html) else html.escape(legible(part, _LONGEST_TEXT)) for part in content)
    return Html(f"<{tag}{given}>" + ("" if tag in ("img", "link", "meta") else f"{inner}</{tag}>"))


def page(title: str, body: Iterable[Html]) -> str:
    head = [
        element("meta", charset="utf-8"),
        element("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("link", rel="icon", href="data:,"),
        element("title", title),
        element("style", Html(resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8"))),
    ]
    main = element("main", element("h1", title), Html("\n".join(body)))
    return f"<!DOCTYPE html>\n{element('html', element('head', *head), element('body', main), lang='en')}\n"


def starts_like_page(start: bytes) -> bool:
    """Whether a file is a report. Each has the same head, up to its title."""
    return start.startswith(page("", []).partition("<title>")[0].encode())


def heading(text: str) -> Html:
    return element("h2", text)


def paragraph(text: str) -> Html:
    return element("p", text)


def facts(pairs: Iterable[tuple[str, object]]) -> Html:
    return element(
        "dl", *(element("div", element("dt", name), element("dd", value)) for name, value in pairs), class_="facts"
    )


def table(rows: Sequence[Sequence[str]]) -> Html:
    """The first row and the first column name the others."""
    if not rows:
        return Html()
    lines = [element("tr", *(element("th", name) for name in rows[0]))]
    lines += [element("tr", element("th", name), *(element("td", cell) for cell in cells)) for name, *cells in rows[1:]]
    return element("div", element("table", *lines), class_="wide")


def mistake(fields: dict[str, object], picture: Html | None = None) -> Html:
    rows = (Html(element("dt", name) + element("dd", value, dir="auto")) for name, value in fields.items())
    return element("article", element("dl", *rows), picture or Html())


def marked(tokens: Sequence[str], others: Sequence[str], joiner: str = " ") -> Html:
    """The tokens, with a mark on those that the others lack in that place."""
    tokens, others = tokens[:_LONGEST_TEXT], others[:_LONGEST_TEXT]
    same = {
        i
        for start, _, size in SequenceMatcher(None, tokens, others).get_matching_blocks()
        for i in range(start, start + size)
    }
    pieces = (html.escape(legible(token, 100) or " ") for token in tokens)
    return Html(joiner.join(piece if i in same else f"<mark>{piece}</mark>" for i, piece in enumerate(pieces)))


def figure(drawn: Figure) -> Html:
    return drawing(drawn._repr_svg_(), drawn.get_suptitle())


def drawing(svg: str, description: str) -> Html:
    """As an image, so that its styles and names cannot reach the page."""
    size, unit = re.findall(r'<svg [^>]*?width="([\d.]+)(pt)?"', svg)[0]
    width = float(size) * (4 / 3 if unit else 1)
    style = f"width: {width:.0f}px; min-width: {_LEAST_SCALE * width:.0f}px"
    image = element("img", src=_address("image/svg+xml", svg.encode()), alt=description, style=style)
    return element("figure", image, class_="wide")


def photograph(pixels: Pixels) -> Html:
    imsave(stream := io.BytesIO(), pixels.repeat(3 // pixels.shape[2], axis=2), format="png")
    return element("img", src=_address("image/png", stream.getvalue()), alt="The input", class_="input")


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
