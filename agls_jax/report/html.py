"""Writes a page as one HTML file that needs no other file, no script and no network."""

import base64
import html
from pathlib import Path

import jinja2

from agls_jax import __version__
from agls_jax.files.writing import atomic
from agls_jax.report import drawing
from agls_jax.report.page import Page


def _images(page: Page) -> dict[str, bytes]:
    return {plot.name: drawing.png(plot) for section in page.sections for plot in section.plots}


def render(template: str, **values: object) -> str:
    """Fills in a file of templates/. Text is escaped, and bytes take the filter `base64`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agls_jax.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(version=__version__, **values)


def framed(page: Page) -> str:
    """The page for a notebook, in a frame that keeps its style from the notebook's own."""
    # A link would load the notebook in it.
    text = render("page.html", page=page, images=_images(page), links=False)
    style = "width: 100%; height: 80vh; min-height: 600px; border: 0"
    frame = f'<iframe title="{html.escape(page.title)}" style="{style}" sandbox srcdoc="'
    return f'{frame}{html.escape(text)}"></iframe>'.encode(errors="backslashreplace").decode()


def write_page(page: Page, path: Path, plots: Path | None = None) -> None:
    """Also writes each plot into the folder `plots`, if one is given."""
    images = _images(page)
    text = render("page.html", page=page, images=images, links=True)
    files = {plots / f"{name}.png": image for name, image in images.items()} if plots else {}
    for target, content in (files | {path: text.encode(errors="backslashreplace")}).items():
        with atomic(target) as temporary:
            temporary.write_bytes(content)
