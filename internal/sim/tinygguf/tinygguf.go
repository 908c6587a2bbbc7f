// Package tinygguf makes a tiny random-weight Llama model in GGUF v3 format,
// so that a real llama.cpp server can run without a download.
package tinygguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

const dim, ff, layers, heads = 64, 128, 2, 2
const chatML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// put appends values in GGUF's encoding.
func put(b *bytes.Buffer, vs ...any) {
	for _, v := range vs {
		switch v := v.(type) {
		case string:
			put(b, uint64(len(v)))
			b.WriteString(v)
		case []string:
			for _, s := range v {
				put(b, s)
			}
		default:
			if err := binary.Write(b, binary.LittleEndian, v); err != nil {
				panic(err) // only fixed-size values are passed
			}
		}
	}
}

// vocabulary returns the tokens, their GGUF types, and the first that is text.
// Each " xy" is one token, and anything else falls back to letters and bytes.
func vocabulary() (toks []string, types []int32, firstText int) {
	add := func(t int32, ss ...string) {
		for _, s := range ss {
			toks = append(toks, s)
			types = append(types, t)
		}
	}
	add(2, "<unk>")
	add(3, "<s>", "<|im_end|>", "<|im_start|>")
	for i := range 256 {
		add(6, fmt.Sprintf("<0x%02X>", i))
	}
	firstText = len(toks)
	add(1, "▁")
	for a := 'a'; a <= 'z'; a++ {
		add(1, string(a), "▁"+string(a))
		for b := 'a'; b <= 'z'; b++ {
			add(1, "▁"+string(a)+string(b))
		}
	}
	return toks, types, firstText
}

// Model returns the file's content.
func Model() []byte {
	toks, types, firstText := vocabulary()
	n := uint64(len(toks))

	var kv, info, data bytes.Buffer
	var nkv, nt uint64
	set := func(k string, typ uint32, v ...any) { nkv++; put(&kv, k, typ); put(&kv, v...) }
	u32 := func(k string, v uint32) { set(k, 4, v) }
	set("general.architecture", 8, "llama")
	u32("llama.context_length", 131072)
	u32("llama.embedding_length", dim)
	u32("llama.feed_forward_length", ff)
	u32("llama.block_count", layers)
	u32("llama.attention.head_count", heads)
	set("llama.attention.layer_norm_rms_epsilon", 6, float32(1e-5))
	set("tokenizer.ggml.model", 8, "llama")
	set("tokenizer.ggml.tokens", 9, uint32(8), n, toks)
	set("tokenizer.ggml.scores", 9, uint32(6), n, make([]float32, n))
	set("tokenizer.ggml.token_type", 9, uint32(5), n, types)
	u32("tokenizer.ggml.bos_token_id", 1)
	u32("tokenizer.ggml.eos_token_id", 2)
	set("tokenizer.ggml.add_space_prefix", 7, false)
	set("tokenizer.chat_template", 8, chatML)

	rng := rand.New(rand.NewPCG(1, 2))
	tensor := func(name string, shape ...uint64) {
		size := uint64(1)
		for _, s := range shape {
			size *= s
		}
		w := make([]float32, size)
		for i := range w {
			switch {
			case len(shape) == 1:
				w[i] = 1
			case name == "output.weight" && i < firstText*dim:
				// Zero rows: byte and control tokens are never sampled, so output is valid UTF-8.
			default:
				w[i] = float32(rng.NormFloat64() * 0.3)
			}
		}
		nt++
		put(&info, name, uint32(len(shape)), shape, uint32(0), uint64(data.Len()))
		put(&data, w)
	}
	tensor("token_embd.weight", dim, n)
	tensor("output_norm.weight", dim)
	tensor("output.weight", dim, n)
	for l := range layers {
		p := func(s string) string { return fmt.Sprintf("blk.%d.%s.weight", l, s) }
		tensor(p("attn_norm"), dim)
		tensor(p("ffn_norm"), dim)
		for _, s := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			tensor(p(s), dim, dim)
		}
		tensor(p("ffn_gate"), dim, ff)
		tensor(p("ffn_up"), dim, ff)
		tensor(p("ffn_down"), ff, dim)
	}
	var out bytes.Buffer
	put(&out, []byte("GGUF"), uint32(3), nt, nkv, kv.Bytes(), info.Bytes())
	out.Write(make([]byte, -out.Len()&31))
	out.Write(data.Bytes())
	return out.Bytes()
}
