"""What holds for every page: inert text, accessibility, and a layout that fits a phone."""

import json
import shutil

import pytest
from console import VIEWS, Controls, path_of, press, visit
from console_threads import WIDE, markup
from playwright.sync_api import expect
from server import ROOT

pytest_plugins = ["chromium", "console_servers"]

CORPUS = ROOT / "tests/corpus"
AXE = ROOT / "tests/e2e/js/node_modules/axe-core/axe.min.js"
FAULTS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`)"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
PAGES = [
    "/admin/sign-in",
    "/admin?phase=all",
    "/admin?q=order",
    "/admin?phase=running",
    "/admin/overview",
    "/admin/storage",
    "/admin/storage/prune",
    f"/admin/storage/delete?thread={WIDE}",
    *map(path_of, ["nobody", "batch-1", "subgraph-1", "summary-1", "wide-schema", "wide-error"]),
    *(f"{path_of('wide-question')}?view={view}" for view in VIEWS),
    f"{path_of('chat-forked')}?view=steps",
]


def found_on_pages(page, server, paths, look):
    visit(page, server)
    found = {}
    for path in paths:
        page.goto(server.url + path)
        found[path] = look()
    return {path: what for path, what in found.items() if what}


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_no_serious_fault(showcase, open_page, theme):
    page = open_page(color_scheme=theme)
    page.add_init_script(path=AXE)
    assert found_on_pages(page, showcase, PAGES, lambda: page.evaluate(FAULTS)) == {}


def test_no_page_is_wider_than_a_phone(showcase, open_page):
    page = open_page(viewport={"width": 360, "height": 740})
    paths = [*PAGES, path_of("wide-approval"), path_of(WIDE), f"/admin?q={WIDE}"]
    assert found_on_pages(page, showcase, paths, lambda: page.evaluate(OVERFLOW)) == {}


def test_markup_stays_text_and_fetches_nothing(showcase, open_page):
    # Without the policy, so that it cannot hide a gap in the escaping.
    page, planted = open_page(bypass_csp=True), markup(showcase.elsewhere.url)
    requests, dialogs = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))

    def check():
        expect(page.locator("main")).to_contain_text("<img class=planted")
        assert page.locator(".planted, main img, [onerror], [href^='javascript:' i]").count() == 0, page.url

    visit(page, showcase, path_of(planted))
    page.get_by_label("Your answer").fill(planted)
    press(page, "Send as JSON")
    expect(page.get_by_role("alert")).to_be_visible()
    check()
    press(page, "Send as text")
    expect(page.locator(".notice.bad")).to_contain_text("the question is open again")
    encoded = path_of(planted).rsplit("/", 1)[1]
    for path in [
        *(path_of(f"markup-{kind}") for kind in ["question", "approval", "schema", "error"]),
        *(f"{path_of(id_)}?view={view}" for id_ in [planted, "markup-error"] for view in VIEWS[1:]),
        f"{path_of('markup-error')}?view=steps&ns={encoded}",
        path_of(f"no {planted}"),
        "/admin?phase=all",
        "/admin?q=planted",
        f"/admin?q={encoded}",
        "/admin/overview",
        "/admin/storage",
        f"/admin/storage/delete?thread={encoded}",
    ]:
        page.goto(showcase.url + path)
        check()
    assert [url for url in requests if not url.startswith(f"{showcase.url}/")] == []
    assert (dialogs, showcase.elsewhere.received) == ([], [])


def test_every_page_has_a_strict_policy(showcase):
    for path in PAGES:
        policy = showcase.http.get(path).headers["content-security-policy"]
        rules = dict(rule.split(maxsplit=1) for rule in policy.split(";"))
        assert set(rules.values()) == {"'none'", "'self'"}, path
        assert rules["default-src"] == rules["frame-ancestors"] == rules["base-uri"] == "'none'", path


def test_a_transcript_renders_markdown_and_marks_what_a_summary_removed(showcase, page):
    visit(page, showcase, path_of("wide-question"))
    expect(page.locator(".transcript .prose strong")).to_have_text("Bold")
    expect(page.locator(".transcript td")).to_have_count(9)
    page.goto(showcase.url + path_of("summary-1"))
    expect(page.locator(".message", has_text="Turn 1").first).to_contain_text("removed from the state")
    expect(page.locator(".message").last).not_to_contain_text("removed from the state")


@pytest.mark.parametrize("name", sorted(path.stem for path in CORPUS.glob("*.sqlite")))
def test_every_view_of_every_corpus_thread_renders(serve, checkpoints, name):
    expected = json.loads((CORPUS / f"{name}.expected.json").read_text())
    shutil.copyfile(CORPUS / f"{name}.sqlite", checkpoints)
    server = serve(env={"LANGGRAPH_AES_KEY": expected["aes_key"]} if "aes_key" in expected else None)
    paths = ["/admin?phase=all", "/admin/overview", "/admin/storage"]
    paths += [f"{path_of(id_)}?view={view}" for id_ in expected["threads"] for view in VIEWS]
    for path in paths:  # grows by the links to subgraphs, older steps and parts of a state
        reply = server.http.get(path)
        assert reply.status_code == 200, path
        deeper = {
            link for link in Controls(reply).links if link.startswith("/admin/threads/") and "&" in link
        }
        paths += sorted(deeper - set(paths))
