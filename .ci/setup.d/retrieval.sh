#!/bin/sh
# Real language servers and a real embedding model, for tests/agent/retrieval.
set -eu
umask 022
folder=${CORDON_TEST_TOOLS:-/opt/cordon-ci}/retrieval
packages='pyright@1.1.414 typescript@5.9.3 typescript-language-server@5.3.0'
ollama='ollama=0.24.0=cpu*'
model=https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2/resolve/main

"$(dirname "$0")/../apt-install" clangd python3-pylsp python3-pyflakes
[ "$(cat "$folder/installed" 2>/dev/null)" != "$packages $ollama" ] || exit 0
rm -rf "$folder"
mkdir -p "$folder/weights"

# shellcheck disable=SC2086 # a list of words
npm install --global --prefix "$folder" --no-fund --no-audit --loglevel error $packages

micromamba create --yes --quiet --prefix "$folder/ollama" --override-channels \
    --channel conda-forge "$ollama"
for file in model.safetensors config.json tokenizer.json tokenizer_config.json modules.json \
    special_tokens_map.json; do
    curl -fsSL --retry 3 -o "$folder/weights/$file" "$model/$file"
done

# Ollama takes no subfolder, so the one setting in 1_Pooling moves to the top.
sed -i 's/"1_Pooling"/"."/' "$folder/weights/modules.json"
sed -i '1a "pooling_mode_mean_tokens": true,' "$folder/weights/config.json"

# Ollama converts the weights itself, but only through a running server.
port=$(python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])')
export OLLAMA_HOST="127.0.0.1:$port" OLLAMA_MODELS="$folder/models" OLLAMA_NO_CLOUD=1 HOME="$folder/weights"
"$folder/ollama/bin/ollama" serve >"$folder/ollama.log" 2>&1 &
trap 'kill $!' EXIT
curl -fsS --retry 30 --retry-delay 1 --retry-connrefused -o /dev/null "http://$OLLAMA_HOST" 2>/dev/null
printf 'FROM .\nPARAMETER num_thread 1\n' >"$folder/weights/Modelfile"
"$folder/ollama/bin/ollama" create all-minilm --file "$folder/weights/Modelfile" 2>>"$folder/ollama.log"
rm -r "$folder/weights"
chmod -R a+rX "$folder"
echo "$packages $ollama" >"$folder/installed"
