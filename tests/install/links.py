"""Where the links of the manual lead, in the sources or in an installation."""

import gzip
import re


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(pages):
    links = [(page, *link) for page in pages for link in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page))]
    assert len(links) > 100, "the manual is missing"
    return [
        f"{page}: {file}#{anchor}"
        for page, file, anchor in links
        if not (target := page.parent / file if file else page).exists() or anchor and anchor not in anchors(target)
    ]


def broken_installed_links(prefix):
    """Those of the documents, and the files and pages of Dapple's that a man page names."""
    documents, man = prefix / "share/doc/dapple", prefix / "share/man"
    broken = broken_links(documents.rglob("*.md"))
    pages = list(man.glob("*/*"))
    assert len(pages) > 100, "the man pages are missing"
    for page in pages:
        text = (gzip.decompress if page.suffix == ".gz" else bytes)(page.read_bytes()).decode()
        text = re.sub(r"\\f[BIR]|\\&", "", text).replace("\\-", "-")
        files = [documents / name for name in re.findall(r"\b(?:docs|examples)/[\w/.-]*\w", text)]
        files += [man / name for name in re.findall(r"(?m)^\.so (.*)", text)]
        broken += [f"{page}: {file}" for file in files if not file.exists()]
        for name, section in re.findall(r"\b((?:dat|dapple|mpxyd)[\w.]*) ?\((\d)\)", text):
            if not any(man.glob(f"man{section}/{name}.{section}*")):
                broken.append(f"{page}: {name}({section})")
    return broken
