import shutil
import subprocess
from html import escape

import pytest
from scans import pair
from taught_kits import MOVED_TO, scene, taught

import snugfit
from snugfit.report.pages import inspection_page, plan_page, registration_page
from snugfit.synthetic.bench import demo_bench
from snugfit.synthetic.render import render

NAME = '</title><img src=x onerror="document.title=1">&amp;.png'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def pages():
    frame, kit, (source, target, _) = render(demo_bench()), render(scene(range(3), (), MOVED_TO)), pair()
    return {
        "Complete": plan_page([frame], snugfit.plan(frame), NAME),
        "Failed": inspection_page(kit, snugfit.check(kit, taught()), NAME),
        "Confident": registration_page(source, target, snugfit.register(source, target), NAME, "b.ply"),
    }


def test_names_stay_text_and_nothing_is_fetched(pages):
    for verdict, page in pages.items():
        assert f">{verdict}</strong>" in page and escape(NAME) in page and NAME not in page
        assert "<script src" not in page


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_browser_draws_the_view(pages, tmp_path):
    (path := tmp_path / "page.html").write_text(pages["Complete"])
    flags = ["--headless", "--no-sandbox", "--enable-unsafe-swiftshader", "--disable-background-networking"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    shown = subprocess.run([CHROMIUM, *flags, path.as_uri()], capture_output=True, text=True, timeout=120).stdout
    assert 'class="gl-container"><div id="scene"' in shown and 'data-unformatted="step 5"' in shown
    assert "<title>Plan for &lt;/title&gt;&lt;img" in shown
