"""benchdnn's descriptors, options and batch files."""

import pytest

from primdnn.cli import benchdnn
from primdnn.cli.benchdnn import read_problems
from primdnn.cli.problem import InputError, Step, Tensor


def one(kind, text):
    (problem,) = read_problems(kind, text.split())
    return problem


@pytest.mark.parametrize(
    ("kind", "text", "src", "weights", "dst", "padding"),
    [
        (
            "conv",
            "ic3ih224oc64oh112kh7sh2",
            (2, 3, 224, 224),
            (64, 3, 7, 7),
            (2, 64, 112, 112),
            ((2, 3),) * 2,
        ),
        ("conv", "ic1iw6oc1kw3sw2", (2, 1, 6), (1, 1, 3), (2, 1, 2), ((0, -1),)),
        (
            "conv",
            "g2_mb5ic4oc6_id5kd2dd1",
            (5, 4, 5, 5, 5),
            (6, 2, 2, 2, 2),
            (5, 6, 3, 3, 3),
            ((0, 0),) * 3,
        ),
        (
            "conv",
            "ic1oc1ih8iw8kh3kw3sh2ic2",
            (2, 2, 8, 8),
            (1, 2, 3, 3),
            (2, 1, 3, 6),
            ((0, -1), (0, 0)),
        ),
        ("deconv", "g2ic4oc6iw5kw3sw2pw1", (2, 4, 5), (4, 3, 3), (2, 6, 9), ((1, 1),)),
        ("deconv", "ic4oc6iw5ow12kw3sw2pw0", (2, 4, 5), (4, 6, 3), (2, 6, 12), ((0, 0),)),
        ("ip", "mb3ic4ih2oc5", (3, 4, 2, 2), (5, 4, 2, 2), (3, 5), None),
        ("matmul", "3x4x5:1x5x6", (3, 4, 5), (1, 5, 6), (3, 4, 6), None),
    ],
)
def test_descriptors(kind, text, src, weights, dst, padding):
    problem = one(kind, text)
    assert [problem.tensors[name].dims for name in ("src", "weights", "dst")] == [src, weights, dst]
    assert problem.options.get("padding") == padding


@pytest.mark.parametrize(
    ("text", "name", "repeats"),
    [('_n"a:b*4"', "a:b", 4), ("n*3", "", 3), ("nplain", "plain", 1), ('n"x*y"', "x*y", 1)],
)
def test_names_and_repeat_counts(text, name, repeats):
    problem = one("pool", "ic1iw4kw2" + text)
    assert (problem.text, problem.name, problem.repeats) == ("ic1iw4kw2", name, repeats)


def test_options():
    problem = one(
        "conv",
        "--mb=7 --dt=u8:s8:f32 --dir=fwd_i --alg=WINO --stag=axb --dtag=aBx8b "
        "--attr-post-ops=sum:0.5+relu:0.1+add:f32:per_oc --attr-scales=wei:per_oc mb1ic2oc3ih4kh3",
    )
    assert problem.tensors == {
        "src": Tensor((7, 2, 4, 4), "u8", "acdb"),
        "weights": Tensor((3, 2, 3, 3), "s8", "any"),
        "dst": Tensor((7, 3, 2, 2), "f32", "aBcd8b"),
    }
    assert (problem.direction, problem.options["algorithm"]) == ("forward_inference", "winograd")
    operand = Tensor((1, 3, 1, 1))
    assert problem.post_ops == (
        Step("sum", (0.5, 0)),
        Step("relu", (0.1,)),
        Step("add", (), operand),
    )
    assert problem.scales == {"weights": (0,)}


def test_lists_multiply_and_reset_forgets():
    problems = read_problems("ip", ["--mb=1,3", "--dt=f32,bf16", "ic1oc1", "--reset", "ic1oc1"])
    found = [(p.tensors["src"].dims[0], p.dtypes) for p in problems]
    assert found == [(1, "f32"), (1, "bf16"), (3, "f32"), (3, "bf16"), (2, "f32")]


def test_a_trailing_option_applies_to_all():
    assert one("ip", "ic1oc1 --mb=9").tensors["src"].dims == (9, 1)


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("conv", "ic1oc1ih8kh3kw1", "iw is missing"),
        ("conv", "ic1oc1id4kd1ih4kh1", "depth needs both"),
        ("conv", "ic1ih8kh3", "oc is missing"),
        ("conv", "ic1oc1", "spatial axis"),
        ("conv", "ic1oc1ih2kh3", "no window fits"),
        ("conv", "ic1oc1ih2kh1sh0", "sh is missing or 0"),
        ("conv", "g2ic3oc2ih2kh1", "must divide"),
        ("conv", "ic1oc1ih2kh1ph-1", "whole number"),
        ("conv", "ic" + "9" * 5000, "at most 18 digits"),
        ("pool", "ic1oc1ih2kh1", "no key 'oc'"),
        ("pool", "--wtag=ab ic1ih2kh1", "no option '--wtag=ab'"),
        ("pool", "--dir=BWD_W ic1ih2kh1", "--dir must be one of"),
        ("matmul", "2x3:4x5", "same K"),
        ("matmul", "--dir=BWD_D 2x3:3x5", "no option"),
        ("matmul", "2x3:3x5 --mb", "needs a value"),
        ("ip", "--dt=float ic1oc1", "data type 'float'"),
        ("ip", "--cfg=u8x ic1oc1", "--cfg must be types"),
        ("ip", "--mode=Z ic1oc1", "--mode must be"),
        ("ip", "--match=( ic1oc1", "no regular expression"),
        ("ip", "--mb=1 ic1oc1 --mb=2", "no problem after it"),
        ("ip", "--batch=absent", "absent: No such file"),
    ],
)
def test_bad_input_names_its_cause(kind, text, cause):
    with pytest.raises(InputError, match=cause):
        read_problems(kind, text.split())


BATCH = '# café\n\n  --mb=3 \\\n\tic1oc2_n"a b*2"   # comment\n--dt=f32,\\\n  bf16 ic3oc4\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_how_a_file_was_saved_changes_nothing(tmp_path, encoding, newline):
    (tmp_path / "list").write_bytes(BATCH.replace("\n", newline).encode(encoding))
    problems = read_problems("ip", [f"--batch={tmp_path / 'list'}"])
    assert [(p.name, p.repeats, p.dtypes, p.tensors["dst"].dims) for p in problems] == [
        ("a b", 2, "f32", (3, 2)),
        ("", 1, "f32", (3, 4)),
        ("", 1, "bf16", (3, 4)),
    ]


def test_nested_files_are_found_beside_their_parent_and_errors_give_the_line(tmp_path):
    (tmp_path / "outer").write_text("--batch=inner\n--batch=inner")
    (tmp_path / "inner").write_text("ic1oc1\n")
    words = [f"--batch={tmp_path / 'outer'}"]
    assert len(read_problems("ip", words)) == 2
    (tmp_path / "inner").write_text("ic1oc1\n\nic1zz4\n")
    with pytest.raises(InputError, match=r"outer:1: .*inner:3: problem 'ic1zz4': .*no key 'zz'"):
        read_problems("ip", words)
    (tmp_path / "inner").write_text("--batch=outer")
    with pytest.raises(InputError, match="includes itself"):
        read_problems("ip", words)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_NESTING", "MAX_WORDS", "MAX_PROBLEMS"])
def test_limits(tmp_path, monkeypatch, limit):
    for level in range(4):
        (tmp_path / str(level)).write_text(f"ic1oc1 --batch={level + 1}")
    (tmp_path / "4").write_text("")
    monkeypatch.setattr(benchdnn, limit, 3)
    with pytest.raises(InputError, match="the limit of"):
        read_problems("ip", [f"--batch={tmp_path / '0'}"])


@pytest.mark.parametrize(
    ("kind", "text", "dims"),
    [
        ("matmul", "2x3:3x4", [(7, 3), (3, 4), (7, 4)]),
        ("matmul", "5x2x3:5x3x4", [(7, 2, 3), (7, 3, 4), (7, 2, 4)]),
        ("matmul", "5x2x3:1x3x4", [(7, 2, 3), (1, 3, 4), (7, 2, 4)]),
        ("reorder", "2x3", [(7, 3), (7, 3)]),
    ],
)
def test_mb_is_the_first_dim_where_there_is_no_key_for_it(kind, text, dims):
    assert [tensor.dims for tensor in one(kind, f"--mb 7 {text}").tensors.values()] == dims


def test_tag_is_the_layout_of_a_pooling_source():
    assert one("pool", "--tag=axb ic2ih4kh2").tensors["src"].layout == "acdb"


def from_file(kind, text, folder):
    (folder / "list").write_text(text)
    return read_problems(kind, [f"--batch={folder / 'list'}"])


@pytest.mark.parametrize(
    ("kind", "text", "same"),
    [
        ("conv", "--cfg=u8s8u8 ic1oc1iw1kw1", "--dt=u8:s8:u8"),
        ("conv", "--cfg=bf16bf16f32 ic1oc1iw1kw1", "--dt=bf16:bf16:f32"),
        ("conv", "--cfg=f32_wino ic1oc1iw1kw1", ""),
        ("conv", "--conv -v5 --engine=cpu --attr-fpmath=bf16,tf32 --mode=P ic1oc1iw1kw1", ""),
        ("conv", "--attr-oscale=per_oc:2.25 ic1oc2iw1kw1", "--attr-scales=wei:per_oc"),
        ("conv", "--wtag=hwigo g2ic4oc6ih3kh3", "--wtag=cdba"),
        ("conv", "--attr-post-ops=brelu:6 ic1oc1iw1kw1", "--attr-post-ops=clip:0:6"),
        ("conv", "--attr-post-ops=relu_dst:1:0:2 ic1oc1iw1kw1", "--attr-post-ops=relu:1+linear:2"),
        ("pool", "--cfg=s8u8 ic1iw1kw1", "--dt=s8:u8"),
        ("matmul", "--attr-scales=wei:per_ocic 4x8:8x4", "--attr-scales=wei:3"),
        ("matmul", "--attr-scales=wei:per_ocic 2x4x8:2x8x4", "--attr-scales=wei:6"),
        ("matmul", "--bia_dt=f32 --runtime_dims_masks=1:0,3:3 4x8:8x4", "--bia-dt=f32"),
    ],
)
def test_other_spellings(kind, text, same):
    assert one(kind, text) == one(kind, f"{same} {text.split()[-1]}")


def test_strides_and_the_bias_mask():
    tensors = one("matmul", "--strides=9x1::1x4 --bia_dt=f32 --bia_mask=1 4x8:8x5").tensors
    assert [tensor.strides for tensor in tensors.values()] == [(9, 1), None, (1, 4), None]
    assert tensors["bias"].dims == (4, 1)


@pytest.mark.parametrize(
    ("kind", "text", "dst"),
    [
        ("pool", "mb1ic8_ih3oh3_kh3ph1_dh2dw2", (1, 8, 3, 3)),
        ("conv", "ic1ih2oc1kh3sh2", (2, 1, 1, 1)),
    ],
)
def test_sizes_are_deduced_as_benchdnn_does(kind, text, dst):
    assert one(kind, text).tensors["dst"].dims == dst


def test_a_backslash_continues_a_problem_or_a_list(tmp_path):
    text = "--attr-post-ops=, \\\n sum \\\n +relu \\\n--mb=1\nic1ih5oc1kh3 \\\nsh2\n"
    problems = from_file("conv", text, tmp_path)
    assert [(p.text, len(p.post_ops)) for p in problems] == [("ic1ih5oc1kh3sh2", n) for n in (0, 2)]


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--dt=f8_e5m2", "data type 'f8_e5m2'"),
        ("--bia-dt=f64", "data type 'f64'"),
        ("--attr-dropout=0.5:12", "attr-dropout"),
        ("--encoding=csr+0.9::", "encoding"),
        ("--attr-post-ops=relu+dw:k3s1p1", "no post-op 'dw'"),
        ("--attr-post-ops=select:f32:common", "no post-op 'select'"),
        ("--attr-post-ops=sum:0.5:0:u8", "another type"),
        ("--attr-post-ops=add:f32:15", "beyond the 2"),
        ("--attr-scales=wei:per_ocic:bf16:2x1", "each group"),
        ("--stag=abcd", "names 4 axes"),
    ],
)
def test_an_option_that_cannot_be_honoured_skips_only_its_problems(tmp_path, option, reason):
    skipped, kept = from_file("matmul", f"{option} 4x8:8x4\n--reset 4x8:8x4", tmp_path)
    assert reason in skipped.skip_reason and not kept.skip_reason


def test_match_selects_and_reset_keeps_the_mode():
    words = [
        "--mode=C",
        "--match=.*stem.*",
        "ic1oc1nstem1",
        "ic1oc1nhead",
        "--reset",
        "ic1oc1nlast",
    ]
    found = [(p.name, p.settings.check) for p in read_problems("ip", words)]
    assert found == [("stem1", True), ("last", True)]
