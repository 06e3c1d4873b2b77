"""Building a model's decoder from its config and its head's transition scores. This module imports no torch."""

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import BIO, BIOES, PER_TOKEN
from seqtag.decoders.chain import ChainDecoder
from seqtag.decoders.custom import CustomDecoder, ExhaustiveSearch, ScoreFunction
from seqtag.decoders.protocol import Decoder
from seqtag.decoders.spans import FILTER_ONLY, FilteredDecoder, SemiMarkovDecoder
from seqtag.features.batches import Arrays
from seqtag.models.config import ModelConfig, check_decoder
from seqtag.models.registry import build_component, check_component_options, get_component, is_built_in
from seqtag.structs.chain.tags import ChainTags
from seqtag.structs.chain.trellis import join_scores


def build_chain_tags(model_config: ModelConfig) -> ChainTags:
    """Return the tag set of a token model.

    Args:
        model_config: Has the labels and the tagging scheme.
    """
    scheme = PER_TOKEN if model_config.task.per_token else BIO if model_config.model.scheme == "bio" else BIOES
    tag_names = scheme.list_tags(model_config.labels)
    return ChainTags.from_scheme(scheme, model_config.labels, tag_names if model_config.outside else tag_names[1:])


def estimate_scores_per_token(model_config: ModelConfig) -> int:
    """Return an upper bound on the size of the head's output for one token.

    Args:
        model_config: Has the labels and the maximum span width.
    """
    label_count = len(model_config.labels)
    if model_config.model.head_traits.structure == "chain":
        return 4 * label_count + 1
    return (model_config.model.max_width or 1) * (2 * label_count + 1)


def build_decoder(model_config: ModelConfig, name: str, weights: Arrays) -> Decoder:
    """Return a built-in decoder, which reads the head's scores directly.

    Args:
        model_config: The model's config.
        name: One of the head's built-in decoders, or `FILTER_ONLY` for a filtered head.
        weights: The result of `Head.decoder_weights`.
    """
    structure = model_config.model.head_traits.structure
    transitions = weights["transitions"]
    if structure == "chain":
        tags = build_chain_tags(model_config)
        return ChainDecoder(tags, join_scores(transitions, weights["start"], weights["end"], tags.allowed), name)
    if structure == "semi_markov":
        return SemiMarkovDecoder(transitions)
    return FilteredDecoder(name, transitions, model_config.model.null_weight)


def resolve_decoder(
    model_config: ModelConfig, decoder: str | ScoreFunction, weights: Arrays
) -> tuple[Decoder, CustomDecoder | None]:
    """Return the built-in decoder to run and, for a user's decoder, the step that then selects among the candidates.

    Args:
        model_config: The model's config. Its `decoder_options` apply if `decoder` is the model's own.
        decoder: A registered name, or a function that scores a set of spans.
        weights: The result of `Head.decoder_weights`.
    """
    traits = model_config.model.head_traits
    is_filtered = traits.structure == "filtered"
    if isinstance(decoder, str):
        check_decoder(model_config.model, decoder)
        options = model_config.decoder_options if decoder == model_config.decoder else {}
        if is_built_in("decoder", decoder):
            check_component_options("decoder", decoder, options)
            return get_component("decoder", decoder)(model_config, decoder, weights), None
        select = build_component("decoder", decoder, {}, options)
        if not callable(select):
            raise SeqtagError(f"The decoder {decoder!r} must define __call__(self, candidates).")
        custom = CustomDecoder(decoder, select, model_config.labels, model_config.task.per_token, "all")
    elif callable(decoder):
        # Every maximal set includes each candidate that overlaps no other, so improbable ones must not be offered.
        custom = CustomDecoder(
            "function",
            ExhaustiveSearch(decoder),
            model_config.labels,
            model_config.task.per_token,
            "none" if is_filtered else "overlapping",
        )
    else:
        raise SeqtagError(f"decoder must be a name or a function that scores a list of spans, not {decoder!r:.80}.")
    return build_decoder(model_config, FILTER_ONLY if is_filtered else traits.decoders[0], weights), custom
