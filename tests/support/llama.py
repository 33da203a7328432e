"""A real `llama-server` or Ollama, with a small model from Hugging Face that is converted on first use."""

import fcntl
import json
import os
import signal
import socket
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.conda import conda_install
from tests.support.npm import tools_dir
from tests.support.sandbox import wait_for

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LLAMA_CPP, _OLLAMA = "llama.cpp=9222", "ollama=0.24.0=cpu_hacd46da_0"
_CHAT_TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


@contextmanager
def llama_server(name=SMALLEST, *, key=None):
    """Yields its address. Like `ollama_server`, it knows the model by the last part of `name`."""
    port = _free_port()
    command = [conda_install(_LLAMA_CPP) / "llama-server", "--model", _model_file(name)]
    command += ["--alias", name.split("/")[1], "--host", "127.0.0.1", "--port", str(port)]
    command += [
        "--threads",
        "1",
        "--ctx-size",
        "4096",
        "--parallel",
        "1",
        *(["--api-key", key] if key else []),
    ]
    with _serving(command, f"http://127.0.0.1:{port}/health", {"MKL_NUM_THREADS": "1"}):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def ollama_server(name=SMALLEST):
    """Several times faster on x86, where conda-forge builds llama.cpp without AVX."""
    ollama, model, url = (
        conda_install(_OLLAMA) / "ollama",
        _model_file(name),
        f"http://127.0.0.1:{_free_port()}",
    )
    with _serving([ollama, "serve"], url, {"OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}) as environment:
        recipe = Path(environment["HOME"], "Modelfile")
        recipe.write_text(f'FROM {model}\nPARAMETER num_thread 1\nTEMPLATE """{_CHAT_TEMPLATE}"""\n')
        create = [ollama, "create", name.split("/")[1], "--file", recipe]
        subprocess.run(create, env=environment, check=True, capture_output=True)
        yield url


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return placeholder.getsockname()[1]


@contextmanager
def _serving(command, health_url, variables):
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "w") as log:
        environment = {"HOME": home, **variables}
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)

        def is_ready():
            assert server.poll() is None, Path(log.name).read_text()
            with suppress(OSError), urllib.request.urlopen(health_url, timeout=5):
                return True

        try:
            wait_for(is_ready, command[0].name, patience_s=180)
            yield environment
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _model_file(name):
    from huggingface_hub import snapshot_download

    model = tools_dir().resolve() / f"{name.split('/')[1]}-q8_0.gguf"
    with open(f"{model}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not model.exists():
            with tempfile.TemporaryDirectory(dir=model.parent) as scratch:
                whole, small = Path(scratch, "bf16.gguf"), Path(scratch, "q8_0.gguf")
                _convert(Path(snapshot_download(name, allow_patterns=_FILES, cache_dir=scratch)), whole)
                quantize = [conda_install(_LLAMA_CPP) / "llama-quantize", whole, small, "Q8_0", "1"]
                subprocess.run(quantize, check=True, capture_output=True)
                small.rename(model)
    return model


def _convert(folder, destination):
    """For SmolLM2 alone: Llama's architecture, weights in bfloat16, and a byte-level BPE vocabulary."""
    import gguf
    import numpy

    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(destination, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_vocabulary(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring dimensions of a head, and Hugging Face its two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(renamed, (weights.astype(numpy.uint32) << 16).view(numpy.float32))
        else:
            writer.add_tensor(renamed, weights, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer, folder, config):
    import gguf

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {each["content"] for each in tokenizer["added_tokens"] if each["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if each in special else "NORMAL"] for each in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])


def _tensors(file):
    """As raw 16-bit numbers, since numpy has no bfloat16."""
    import numpy

    with open(file, "rb") as opened:
        length = int.from_bytes(opened.read(8), "little")
        header = json.loads(opened.read(length))
    header.pop("__metadata__", None)
    for name, tensor in header.items():
        assert tensor["dtype"] == "BF16"
        offset = 8 + length + tensor["data_offsets"][0]
        yield name, numpy.asarray(numpy.memmap(file, numpy.uint16, "r", offset, tuple(tensor["shape"])))
