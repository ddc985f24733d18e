import shutil

from PIL import Image
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def save_screenshot(superset, chart, path):
    chromium = shutil.which("chromium")
    assert chromium, "A screenshot needs chromium on the PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(base_url=superset.url, viewport={"width": 1400, "height": 760})
        page.set_default_timeout(90_000)
        page.goto("/login/")
        page.fill("#username", "admin")
        page.fill("#password", superset.password)
        page.press("#password", "Enter")
        page.wait_for_url("**/welcome/")
        page.goto(f"/explore/?slice_id={chart}")
        page.wait_for_selector(".chart-container canvas")
        page.wait_for_timeout(3000)  # The bars grow into place.
        page.screenshot(path=path)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
