"""The demo page and the API reference, in a browser."""

from http_helpers import gate_tagger, serve_in_thread, wait_until
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from seqtag.serving import schemas

SENTENCE = "Ada flew to Oslo."
MIXED_TEXT = f"{SENTENCE}\nسافر Newton اليوم.\nWe left."
GET_OFFSETS = """
const walker = document.createTreeWalker(result, NodeFilter.SHOW_TEXT);
const offsets = {};
while (walker.nextNode()) for (const word of arguments[0]) {
  const index = walker.currentNode.data.indexOf(word);
  if (index < 0) continue;
  const range = new Range();
  range.setStart(walker.currentNode, index);
  range.setEnd(walker.currentNode, index + word.length);
  offsets[word] = range.getBoundingClientRect().left;
}
return arguments[0].map(word => offsets[word]);
"""


def paste_text(browser, text):
    browser.execute_script("text.value = arguments[0]; text.dispatchEvent(new Event('input'))", text)


def get_text(browser, element_id):
    return browser.find_element(By.ID, element_id).text


def wait_for_result(browser):
    wait_until(lambda: browser.find_element(By.ID, "result").get_attribute("aria-busy") == "false")
    return get_text(browser, "result")


def assert_paragraphs_have_own_direction(browser):
    words = ["Ada", "Oslo", "سافر", "Newton", "اليوم", "We", "left"]
    ada, oslo, first, name, last, we, left = browser.execute_script(GET_OFFSETS, words)
    assert ada < oslo and first > name > last and we < left


def test_pages_explain_the_model_and_render_any_text(tagger, browser):
    metrics = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    with serve_in_thread(tagger) as (_, port):
        browser.get(f"http://127.0.0.1:{port}/")
        assert wait_for_result(browser).startswith("AdaPER ")
        assert "PER" in get_text(browser, "about") and "confidence" in browser.find_element(By.TAG_NAME, "body").text

        browser.find_element(By.ID, "copy").click()
        browser.find_element(By.ID, "text").send_keys(Keys.CONTROL, "av")
        assert '"label": "PER"' in browser.find_element(By.ID, "text").get_property("value")

        paste_text(browser, MIXED_TEXT)
        wait_for_result(browser)
        assert_paragraphs_have_own_direction(browser)
        browser.execute_script("result.innerHTML = arguments[0]", tagger(MIXED_TEXT).to_html())
        assert_paragraphs_have_own_direction(browser)

        markup = f"🙂 <img src=x> <b>. {SENTENCE}"
        paste_text(browser, markup)
        assert "OsloLOC " in wait_for_result(browser)
        assert not browser.find_elements(By.CSS_SELECTOR, "#result img, #result b")
        browser.execute_script("document.querySelectorAll('small').forEach(tag => tag.remove())")
        assert get_text(browser, "result") == markup
        urls = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert set(urls) == {f"http://127.0.0.1:{port}/predict"}

        browser.find_element(By.LINK_TEXT, "API reference").click()
        wait_until(lambda: browser.title == "seqtag API")
        names = {element.text for element in browser.find_elements(By.CSS_SELECTOR, "dt code")}
        for body_type in (schemas.PredictRequest, schemas.Prediction, schemas.Span, schemas.Entity):
            assert names >= body_type.__annotations__.keys()
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert browser.execute_script("return document.documentElement.scrollWidth") == 390


def test_demo_page_recovers_from_a_hung_and_a_stopped_server(tagger, browser):
    tagger, backend = gate_tagger(tagger)
    with serve_in_thread(tagger) as (server, port):
        browser.get(f"http://127.0.0.1:{port}/")
        wait_for_result(browser)
        backend.gate.clear()
        paste_text(browser, "Darwin left.")
        assert get_text(browser, "status") == "Tagging…"
        assert float(browser.find_element(By.ID, "result").value_of_css_property("opacity")) < 0.5
        wait_until(lambda: "Darwin" in backend.calls[-1][0])
        [stale_task] = server.server_state.tasks

        # Shorten only the request's timeout.
        browser.execute_script(
            "window.setTimer = setTimeout; setTimeout = (call, delay) => setTimer(call, Math.min(delay, 300))"
        )
        paste_text(browser, "Newton left.")
        wait_until(stale_task.done)
        assert wait_for_result(browser) == "" and "did not respond" in get_text(browser, "error")
        browser.execute_script("setTimeout = setTimer")
        backend.gate.set()
    browser.find_element(By.ID, "retry").click()
    assert wait_for_result(browser) == "" and "cannot be reached" in get_text(browser, "error")
    with serve_in_thread(tagger, port):
        browser.find_element(By.ID, "retry").click()
        assert wait_for_result(browser).startswith("Newton") and not get_text(browser, "error")
