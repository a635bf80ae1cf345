"""The built-in passes. Listing them imports none of them."""

from typing import NamedTuple


class Entry(NamedTuple):
    """Where a pass lives, and what it measures."""

    target: str
    description: str


PASSES = {
    "evaluation": Entry(
        "evaluation:Evaluation", "the loss and accuracy of your model on your data"
    ),
    "dft": Entry("spectra:Dft", "each neuron's spectrum over the frequencies of a cyclic group"),
    "irreps": Entry("spectra:Irreps", "each neuron's spectrum over the irreps of any other group"),
    "activations": Entry("activations:Activations", "each hidden neuron's spectrum over all pairs"),
    "progress": Entry("progress:Progress", "restricted and excluded loss; clock or pizza"),
    "margin": Entry("margin:Margin", "the normalised margin, against the theoretical optimum"),
    "lottery": Entry("lottery:Lottery", "lottery-ticket neurons and the bits that they find"),
    "gaps": Entry("gaps:Gaps", "the Fourier gap in the gradient of a parity network's neurons"),
    "strategies": Entry("strategies:Strategies", "the distance from each n-gram counting strategy"),
    "induction": Entry(
        "induction:Induction", "induction, previous-token and duplicate-token scores"
    ),
    "circuits": Entry("circuits:Circuits", "copying, composition, and the loss with heads ablated"),
    "positions": Entry("positions:Positions", "each head's profile over offsets, and its zigzag"),
    "relevance": Entry(
        "relevance:Relevance", "the attention on the inputs that matter; capacity norms"
    ),
    "features": Entry(
        "features:Features", "a hidden layer's alignment with the labels and its start"
    ),
    "columns": Entry("columns:Columns", "the columns of a table that the winning neurons read"),
    "spikes": Entry("spikes:Spikes", "any matrix's singular values against the edge of noise"),
    "weights": Entry(
        "weights:Weights", "any model's norms, movement, singular values and trajectory"
    ),
}
