import pytest

import octwave
from octwave import InputError
from tiny import BUNDLES, bundle_command, run


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("fluid_seg", {"epoch": 5}, r"^unknown setting --epoch; did you mean --epochs\?$"),
        ("fluid_seg", {"taps": 4}, "unknown setting --taps; the settings are .*epochs, "),
        ("fluid_seg", {"epochs": 0}, "^--epochs cannot be 0: it should be greater than 0$"),
        ("fluid_seg", {"epochs": "many"}, "--epochs cannot be 'many'"),
        ("fluid_seg", {"epochs": True}, "give it a value"),
        ("fluid_seg", {"channels": 5}, "use one of plain, denoised, two, six, seven"),
        ("fluid_seg", {"classes": "IRF,irf"}, "a name of its own"),
        ("fluid_seg", {"device": "cuda:99"}, "no such device"),
        ("fluid_seg", {"fold": 2}, "needs --folds 3"),
        ("fluid_seg", {"data": "gone.csv"}, "gone.csv does not exist; give --data"),
        ("fluid_seg", {"network_def::depth": 3}, "cannot be built .*'depth'"),
        ("fluid_seg", {"overlays": ["gone.json"]}, "overlay gone.json does not exist"),
        ("fluid_seg", {"loss": "dice"}, "it is a component"),
        ("erm_cls", {"taps": 5}, "--taps cannot be 5: it should be 2, 4, 6 or 8"),
        ("erm_cls", {"augment": "perhaps"}, "--augment cannot be 'perhaps'"),
        ("erm_cls", {"denoise": "db99"}, "PyWavelets name"),
        ("erm_cls", {"pretrained": "gone.pt"}, "no such file; use imagenet"),
        ("other", {}, "use one of erm_cls, fluid_seg"),
    ],
)
def test_a_wrong_setting_names_its_cause_and_fix(task, settings, message, tmp_path):
    with pytest.raises(InputError, match=message) as caught:
        octwave.train(task, output_dir=tmp_path, **settings)
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--epoch", "5"], "did you mean --epochs"),
        (["--data", "study #2.csv"], "does not exist"),
        (["--crop", "None"], "lower case"),
    ],
)
def test_monais_own_command_ends_with_one_line(arguments, cause, tmp_path):
    done = run(bundle_command(BUNDLES / "erm_cls/train.json", *arguments), cwd=tmp_path)
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 1
    assert "Traceback" not in done.stderr + done.stdout
    assert last.startswith("error: ")
    assert cause in last
