"""Keywords are the command's flags, and the types say so."""

import datetime
import subprocess
import sys
import typing
from collections.abc import Iterable
from importlib import resources

import pytest

import haul
from haul import _native


def kind(annotation):
    if annotation is bool:
        return "switch"
    return "values" if any(typing.get_origin(one) is Iterable for one in typing.get_args(annotation)) else "value"


@pytest.mark.parametrize(("function", "options"), [("download", haul.DownloadOptions), ("fetch", haul.FetchOptions)])
def test_the_types_name_the_same_keywords_as_the_flags(function, options):
    typed = {name: kind(annotation) for name, annotation in typing.get_type_hints(options).items()}
    if function == "download":
        typed["to"] = "value"
    assert typed == dict(_native.keywords(function))


def test_the_package_is_typed_and_its_stub_matches_the_native_module():
    assert resources.files("haul").joinpath("py.typed").is_file()
    checked = subprocess.run([sys.executable, "-m", "mypy.stubtest", "haul._native"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize("header", [{"X-Token": "-a=b"}, ["Accept: */*", "X-Token: -a=b"], "X-Token: -a=b"])
def test_values_may_have_pythons_types(header, url):
    options = {"timeout": datetime.timedelta(seconds=9), "max_size": "1K", "rate": 99.5, "proxy": "", "retries": None}
    (item,) = haul.fetch([url("header")], header=header, http1_1=True, insecure=False, **options)
    assert item.data == b"-a=b"


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"retrys": 1}, TypeError, "unexpected keyword argument 'retrys'. Did you mean 'retries'"),
        ({"headers": {}}, TypeError, "Did you mean 'header'"),
        ({"dry_run": True}, TypeError, "only the haul command"),
        ({"insecure": "no"}, TypeError, "insecure takes True or False"),
        ({"jobs": True}, TypeError, "jobs takes a value"),
        ({"jobs": [1, 2]}, TypeError, "jobs takes one value"),
        ({"per_host": 0}, ValueError, "invalid value '0' for 'per_host"),
        ({"timeout": "soon"}, ValueError, "write a time"),
        ({"key": "key.pem"}, ValueError, "cert"),
    ],
)
@pytest.mark.parametrize("function", [haul.download, haul.fetch])
def test_a_bad_keyword_is_refused_at_the_call(function, options, kind, message, origin, url):
    with pytest.raises(kind, match=message) as raised:
        function([url(1)], **options)
    assert isinstance(raised.value, haul.UsageError)
    assert "--" not in str(raised.value)
    assert origin.requests == []


def test_flags_that_do_not_go_together_are_named_as_keywords(url):
    with pytest.raises(haul.UsageError, match=r"^chunk goes with shards or a bucket$"):
        haul.download([url(1)], "out", chunk=5)
    with pytest.raises(TypeError, match="goes with download"):
        haul.fetch([url(1)], shards=True)


@pytest.mark.parametrize("source", [5, b"http://127.0.0.1/", {"url": "http://127.0.0.1/"}])
@pytest.mark.parametrize("function", [haul.download, haul.fetch])
def test_a_source_of_the_wrong_type_is_refused(function, source):
    with pytest.raises(haul.ArgumentError):
        function(source)
