"""Where each family that the packed engine knows keeps its weights."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import nn

from affectscope.lm.linear import Products
from affectscope.lm.network import Embeddings, FeedForward, Head, Layer, PackedNetwork


def build_network(model: Any, family: str, products: Products) -> PackedNetwork:
    """Embeddings, norms, sums and the head stay in fp32, whatever the layers' products run in."""
    network = _BUILDERS[family](model.eval().requires_grad_(False), products)
    return replace(network, head=replace(network.head, pack=products.pack))


def _bert_like(model: Any, freeze: Products, head: Head, first_position: int) -> PackedNetwork:
    config, embeddings = model.config, model.base_model.embeddings
    size = config.hidden_size // config.num_attention_heads
    layers = tuple(
        Layer(
            query=freeze(layer.attention.self.query),
            key=freeze(layer.attention.self.key),
            value=freeze(layer.attention.self.value),
            output=freeze(layer.attention.output.dense),
            attention_norm=layer.attention.output.LayerNorm,
            feed_forward=FeedForward(
                freeze(layer.intermediate.dense), freeze(layer.output.dense), config.hidden_act
            ),
            feed_forward_norm=layer.output.LayerNorm,
            scale=size**-0.5,
        )
        for layer in model.base_model.encoder.layer
    )
    inputs = Embeddings(
        embeddings.word_embeddings.weight,
        embeddings.position_embeddings.weight,
        embeddings.token_type_embeddings.weight[0],
        embeddings.LayerNorm,
        first_position,
    )
    return PackedNetwork(
        embeddings=inputs, layers=layers, head=head, head_size=size, causal=False, norm_first=False
    )


def _roberta(model: Any, freeze: Products) -> PackedNetwork:
    top = model.lm_head
    transform = nn.Sequential(top.dense, nn.GELU(), top.layer_norm)
    head = Head(transform, top.decoder.weight, top.decoder.bias)
    return _bert_like(model, freeze, head, first_position=model.config.pad_token_id + 1)


def _bert(model: Any, freeze: Products) -> PackedNetwork:
    top = model.cls.predictions
    head = Head(top.transform, top.decoder.weight, top.decoder.bias)
    return _bert_like(model, freeze, head, first_position=0)


def _distilbert(model: Any, freeze: Products) -> PackedNetwork:
    config, embeddings = model.config, model.distilbert.embeddings
    size = config.dim // config.n_heads
    layers = tuple(
        Layer(
            query=freeze(layer.attention.q_lin),
            key=freeze(layer.attention.k_lin),
            value=freeze(layer.attention.v_lin),
            output=freeze(layer.attention.out_lin),
            attention_norm=layer.sa_layer_norm,
            feed_forward=FeedForward(
                freeze(layer.ffn.lin1), freeze(layer.ffn.lin2), config.activation
            ),
            feed_forward_norm=layer.output_layer_norm,
            scale=size**-0.5,
        )
        for layer in model.distilbert.transformer.layer
    )
    inputs = Embeddings(
        embeddings.word_embeddings.weight,
        embeddings.position_embeddings.weight,
        norm=embeddings.LayerNorm,
    )
    transform = nn.Sequential(model.vocab_transform, model.activation, model.vocab_layer_norm)
    head = Head(transform, model.vocab_projector.weight, model.vocab_projector.bias)
    return PackedNetwork(
        embeddings=inputs, layers=layers, head=head, head_size=size, causal=False, norm_first=False
    )


def _gpt2(model: Any, freeze: Products) -> PackedNetwork:
    config, body = model.config, model.transformer
    size = config.n_embd // config.n_head

    def layer(number: int, block: Any) -> Layer:
        fused = block.attn.c_attn  # GPT-2 stores its weights transposed
        query, key, value = map(freeze, fused.weight.T.chunk(3), fused.bias.chunk(3))
        output, up, down = (
            freeze(part.weight.T, part.bias)
            for part in (block.attn.c_proj, block.mlp.c_fc, block.mlp.c_proj)
        )
        scale = size**-0.5 if config.scale_attn_weights else 1.0
        scale /= number + 1 if config.scale_attn_by_inverse_layer_idx else 1
        feed_forward = FeedForward(up, down, config.activation_function)
        return Layer(query, key, value, output, block.ln_1, feed_forward, block.ln_2, scale)

    layers = tuple(layer(number, block) for number, block in enumerate(body.h))
    head = Head(body.ln_f, model.lm_head.weight, None)
    inputs = Embeddings(body.wte.weight, body.wpe.weight)
    return PackedNetwork(
        embeddings=inputs, layers=layers, head=head, head_size=size, causal=True, norm_first=True
    )


def _llama(model: Any, freeze: Products) -> PackedNetwork:
    body = model.model
    layers = tuple(
        Layer(
            query=freeze(layer.self_attn.q_proj),
            key=freeze(layer.self_attn.k_proj),
            value=freeze(layer.self_attn.v_proj),
            output=freeze(layer.self_attn.o_proj),
            attention_norm=layer.input_layernorm,
            feed_forward=FeedForward(
                freeze(layer.mlp.gate_proj),
                freeze(layer.mlp.down_proj),
                model.config.hidden_act,
                linear=freeze(layer.mlp.up_proj),
            ),
            feed_forward_norm=layer.post_attention_layernorm,
            scale=layer.self_attn.scaling,
        )
        for layer in body.layers
    )
    head = Head(body.norm, model.lm_head.weight, None)
    size = body.layers[0].self_attn.head_dim
    inputs = Embeddings(body.embed_tokens.weight)
    return PackedNetwork(
        embeddings=inputs,
        layers=layers,
        head=head,
        head_size=size,
        causal=True,
        norm_first=True,
        rotary=body.rotary_emb,
    )


_BUILDERS: dict[str, Callable[[Any, Products], PackedNetwork]] = {
    "roberta": _roberta,
    "bert": _bert,
    "distilbert": _distilbert,
    "gpt2": _gpt2,
    "llama": _llama,
}
