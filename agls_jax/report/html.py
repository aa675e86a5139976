"""Writes a page as one HTML file that needs no other file, no script and no network."""

import base64
from pathlib import Path

import jinja2

from agls_jax import __version__
from agls_jax.files.writing import atomic
from agls_jax.report import drawing
from agls_jax.report.page import Page


def write_page(page: Page, path: Path, plots: Path | None = None) -> None:
    """Also writes each plot into the folder `plots`, if one is given."""
    images = {plot.name: drawing.png(plot) for section in page.sections for plot in section.plots}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agls_jax.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("page.html").render(
        page=page,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
        version=__version__,
    )
    files = {plots / f"{name}.png": image for name, image in images.items()} if plots else {}
    for target, content in (files | {path: text.encode(errors="backslashreplace")}).items():
        with atomic(target) as temporary:
            temporary.write_bytes(content)
