"""The Label Studio backend, with the requests that Label Studio 1.23 sends."""

import pytest
from http_helpers import send_request, serve_in_thread

import seqtag
from seqtag.serving.label_studio import LabelStudioBackend

CONFIG = """<View><Text name="body" value="$review"/>
<Labels name="ner" toName="body"><Label value="PER"/><Label value="LOC"/></Labels></View>"""


@pytest.fixture(scope="module")
def port(tagger):
    with serve_in_thread(tagger) as (_, port):
        yield port


def request_predictions(port, label_config, *records):
    tasks = [{"id": index, "project": 1, "data": data, "annotations": []} for index, data in enumerate(records)]
    parameters = {"login": None, "password": None, "context": None}
    return send_request(
        port, "/predict", {"tasks": tasks, "project": "1.17", "label_config": label_config, "params": parameters}
    )


def summarize_results(prediction):
    return [(item["from_name"], item["to_name"], *item["value"]["labels"]) for item in prediction["result"]]


def test_each_task_gets_one_prediction(port):
    status, setup = send_request(port, "/setup", {"project": "1.17", "schema": CONFIG, "access_token": "secret"})
    _, payload = request_predictions(port, CONFIG, {"review": "Well 🙂. Ada flew to Oslo."}, {"review": None})
    first, empty = payload["results"]
    assert status == 200 and empty == {"result": [], "score": None, **setup}
    assert summarize_results(first) == [("ner", "body", "PER"), ("ner", "body", "LOC")]
    assert first["result"][1]["value"] == {"start": 20, "end": 24, "text": "Oslo", "labels": ["LOC"]}
    assert first["score"] == min(item["score"] for item in first["result"])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ('><Label value="Person" predicted_values="NAME, PER"/><Label value="loc"/>', ["Person", "loc"]),
        ('><Label value="Place" alias="LOC"/><Label value="DISH"/>', ["LOC"]),
        (' value="$options">', ["PER", "LOC"]),
    ],
)
def test_results_have_only_the_labels_of_the_project(port, labels, expected):
    config = f'<View><Labels name="a" toName="b"{labels}</Labels><Text name="b" value="$meta.text"/></View>'
    _, payload = request_predictions(port, config, {"meta": {"text": "Ada flew to Oslo."}})
    assert summarize_results(payload["results"][0]) == [("a", "b", label) for label in expected]


def test_each_labelled_text_tag_is_tagged(port):
    second = '<Text name="title" value="$title"/><Labels name="b" toName="title"><Label value="PER"/></Labels>'
    config = CONFIG.replace("</View>", f'{second}<Text name="note" value="Read this"/></View>')
    _, payload = request_predictions(port, config, {"review": "Ada flew to Oslo.", "title": "Ada flew to Oslo."})
    [prediction] = payload["results"]
    assert summarize_results(prediction) == [("ner", "body", "PER"), ("ner", "body", "LOC"), ("b", "title", "PER")]
    assert len({item["id"] for item in prediction["result"]}) == 3


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (CONFIG.replace('"$review"', '"$review" valueType="url"'), "fetches no URL"),
        (CONFIG.replace("PER", "A").replace("LOC", "B"), "predicted_values"),
        (CONFIG.replace("<Text", "<HyperText"), "over a Text tag"),
        (CONFIG.replace("$review", "$a $b"), "one field"),
        ("<View>", "not XML"),
    ],
)
def test_unusable_project_is_refused(port, config, expected):
    record = {"review": f"http://127.0.0.1:{port}/health"}
    for status, payload in (
        send_request(port, "/setup", {"schema": config}),
        request_predictions(port, config, record),
    ):
        assert status == 422 and expected in payload["detail"]


def test_task_without_the_text_field_is_named(port):
    status, payload = request_predictions(port, CONFIG, {"review": ""}, {"text": ""})
    assert (status, payload["detail"]) == (422, "The task at index 1 has no field 'review'.")


def test_webhook_accepts_events_and_refuses_training(port):
    actions = ("ANNOTATION_CREATED", "START_TRAINING")
    assert [send_request(port, "/webhook", {"action": action})[0] for action in actions] == [200, 422]


def test_model_version_changes_with_threshold_and_rules(tagger, ner_run):
    rules = [{"label": "DISH", "pattern": "pad thai"}]
    taggers = [tagger, tagger.copy_with_threshold(0.9), seqtag.load(ner_run.model_dir, rules=rules)]
    versions = [LabelStudioBackend(variant).model_version for variant in taggers]
    assert len(set(versions)) == 3 and LabelStudioBackend(seqtag.load(ner_run.model_dir)).model_version == versions[0]
