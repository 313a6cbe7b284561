"""A trained model as one ONNX file, from the grey B-scan to the probabilities or the layers."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from octwave.bundle.trained import DEMONSTRATION
from octwave.inference.model import load_model
from octwave.runtime.errors import InputError
from octwave.runtime.files import replacing
from octwave.serving.onnx.description import description, output_names
from octwave.serving.onnx.steps import chain_of

__all__ = ["OnnxExport", "export_onnx"]


@dataclass(frozen=True)
class OnnxExport:
    """A written and checked file.

    Attributes:
        classes: The names of the output's channels.
        difference: The largest difference of an output from PyTorch's, in the check.
        steps_outside: Each of the model's steps that the file does not hold, with what it does.
        demonstration: Whether the model was trained on simulated scans.
    """

    path: Path
    classes: tuple[str, ...]
    difference: float
    steps_outside: dict[str, str]
    demonstration: bool

    def summary(self) -> str:
        lines = [f"Wrote {self.path}. Its outputs are within {self.difference:.1g} of PyTorch's."]
        if self.steps_outside:
            lines += ["These steps are left to you:", *(f"  {step}" for step in self.steps_outside.values())]
        return "\n".join(lines + [DEMONSTRATION] * self.demonstration)


def export_onnx(folder: str | Path, output_dir: Path) -> OnnxExport:
    """Write `output_dir/model.onnx`. It appears only once ONNX Runtime has agreed with PyTorch."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError(
            'exporting needs the ONNX packages; in octwave\'s folder, run: pip install ".[export]"'
        )
    import onnx

    from octwave.serving.onnx.check import checked_difference
    from octwave.serving.onnx.graph import onnx_model

    model, path = (
        load_model(folder, device="cpu", precision="fp32"),
        Path(output_dir).expanduser().absolute() / "model.onnx",
    )
    card = model.card
    chain = chain_of(model)
    with replacing(path) as draft:
        graph = onnx_model(chain, len(card.outputs))
        onnx.helper.set_model_props(graph, description(model.trained, chain))
        onnx.save(graph, draft)
        difference = checked_difference(draft, replace(model, preprocessing=chain.preprocessing))
    return OnnxExport(path, output_names(card), difference, chain.outside, card.demonstration)
