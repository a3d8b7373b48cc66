"""From blocks to HTML, Markdown or terminal text."""
