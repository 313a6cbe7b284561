"""The pages in a real browser."""

import io
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import octwave
from oct_files import Exam, write_opt
from tiny import slab

MARKUP = "<img src=x onerror=alert(1)>"
IRF_ORANGE = (230, 159, 0)


@pytest.fixture(scope="module")
def batch(exact_model, tmp_path_factory):
    """Two visits of a left eye, scanned from below, with fluid in the superior nasal quarter."""
    folder, fluid = tmp_path_factory.mktemp("pages"), np.zeros((13, 96, 120), bool)
    fluid[9:11, 40:52, 20:40] = True
    first = Exam(slab(fluid), 0.01, 0.05, 0.5, eye="OS", first_bscan="inferior", patient=MARKUP)
    write_opt(folder / "a #1 & <b>.dcm", first)
    write_opt(folder / "b.dcm", replace(first, pixels=slab(fluid & False), acquired=date(2024, 6, 1)))
    octwave.segment(folder, folder / "out", model=exact_model)
    return folder / "out"


def open_report(page, batch):
    page.goto((batch / "index.html").as_uri())
    page.get_by_role("link", name="a #1 & <b>.dcm").click()


def pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def shows_fluid(page):
    return (np.abs(pixels(page.locator(".viewer")) - IRF_ORANGE).sum(axis=2) < 60).any()


def test_the_viewer_follows_slider_keys_and_toggle(page, batch):
    open_report(page, batch)
    position = page.locator("#position")
    expect(position).to_have_text("10")
    assert shows_fluid(page)
    page.keyboard.press("o")
    assert not shows_fluid(page)
    page.get_by_label("Overlay").check()
    assert shows_fluid(page)
    for key, number in [
        ("ArrowLeft", "9"),
        ("Home", "1"),
        ("ArrowLeft", "1"),
        ("End", "13"),
        ("ArrowRight", "13"),
    ]:
        page.keyboard.press(key)
        expect(position).to_have_text(number)
    assert not shows_fluid(page)
    page.get_by_role("slider").fill("11")
    expect(position).to_have_text("11")
    assert shows_fluid(page)


def test_the_report_gives_figures_identity_and_notice(page, batch):
    open_report(page, batch)
    expect(page.locator("#amounts tr").nth(1)).to_contain_text("120")  # 480 voxels of 0.25 nL
    expect(page.locator("#centre")).to_contain_text("centred on the scan")
    expect(page.locator("footer")).to_contain_text("research use only")
    expect(page.locator(".facts")).to_contain_text(MARKUP)
    assert len(page.locator("footer code").inner_text()) == 12
    assert page.pdf().count(b"/Type /Page\n") in (1, 2, 3)


def test_the_report_gives_the_thickness_and_draws_the_lines_on_the_retina(page, batch):
    open_report(page, batch)
    expect(page.locator("#thickness")).to_contain_text("320")  # 32 rows of 10 µm
    expect(page.get_by_role("img", name="Thickness").get_by_text("320")).to_have_count(9)
    lines = page.locator("#lines path")
    ilm, _, bm = lines.evaluate_all("(paths) => paths.map((path) => path.getBBox().y)")
    assert (ilm, bm) == pytest.approx((32, 64), abs=0.5)
    page.keyboard.press("o")
    expect(lines.first).to_have_attribute("d", "")


def test_the_map_is_in_fundus_view(page, batch):
    open_report(page, batch)
    drawing = page.get_by_role("img", name="Height of IRF")
    drawing.evaluate(
        "(svg) => svg.querySelectorAll('.grid, text:not(.side)').forEach((each) => each.remove())"
    )
    picture = pixels(drawing)
    row, column = np.argwhere((picture == (30, 30, 50)).all(axis=2)).mean(axis=0) / picture.shape[:2]
    assert row < 0.4
    assert column < 0.4
    assert float(drawing.get_by_text("N").get_attribute("x")) < 0
    assert float(drawing.get_by_text("S").get_attribute("y")) < 0


@pytest.mark.parametrize("turn", [90, 270])
def test_the_map_of_a_vertical_raster_is_in_fundus_view_too(page, exact_model, tmp_path, turn):
    fluid = np.zeros((13, 96, 120), bool)
    fluid[1:3, 40:52, 10:30] = True  # at the top left before the turn
    scan = write_opt(tmp_path / "a.dcm", Exam(slab(fluid), 0.01, 0.05, 0.5, turn=turn))
    (result,) = octwave.segment(scan, tmp_path / "out", model=exact_model)
    page.goto((tmp_path / "out" / result.report).as_uri())
    drawing = page.get_by_role("img", name="Height of IRF")
    drawing.evaluate("(svg) => svg.querySelectorAll('.grid, text').forEach((each) => each.remove())")
    picture = pixels(drawing)
    row, column = np.argwhere((picture == (30, 30, 50)).all(axis=2)).mean(axis=0) / picture.shape[:2]
    assert (row < 0.5, column < 0.5) == ((True, False) if turn == 90 else (False, True))


def test_the_index_leads_to_the_trend(page, batch):
    page.goto((batch / "index.html").as_uri())
    page.get_by_role("link", name=f"Patient {MARKUP}, OS").click()
    expect(page.locator("#visits tr").nth(2)).to_contain_text("-120")


def test_the_evaluation_pages_show_their_scores(page, segmenter, classifier):
    for training, label, score in (
        (segmenter, "Dice, pooled", "dice_all_fluid"),
        (classifier, "Balanced accuracy", "balanced_accuracy"),
    ):
        evaluation = training.evaluations["test"]
        page.goto(evaluation.report.as_uri())
        shown = page.get_by_role("row", name=label).locator("td").first.inner_text().split()[0]
        assert float(shown) == pytest.approx(evaluation.values()[score], abs=1e-3)


def test_the_classification_page_shows_label_and_gradcam(page, classifier, class_data, tmp_path):
    (result,) = octwave.classify(class_data.parent / "phantom_000.png", tmp_path, model=classifier.model)
    page.goto((tmp_path / result.report).as_uri())
    expect(page.locator("#label")).to_have_text(result.label)
    expect(page.get_by_alt_text("Grad-CAM")).to_be_visible()
