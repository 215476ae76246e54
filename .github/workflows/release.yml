# A tag such as v0.1.0 publishes binaries, wheels, images and the chart.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  binaries:
    strategy:
      matrix:
        include:
          # The oldest glibc that the vLLM and SGLang images have.
          - {runner: ubuntu-22.04, name: linux-amd64}
          - {runner: ubuntu-22.04-arm, name: linux-arm64}
          - {runner: macos-15, name: macos-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y protobuf-compiler
        if: runner.os == 'Linux'
      - run: brew install protobuf
        if: runner.os == 'macOS'
      # The oldest that the module supports.
      - uses: actions/setup-python@v5
        with: {python-version: "3.10"}
      - name: Build the binary and its wheel, in one compilation
        env: {RUSTUP_TOOLCHAIN: "1.95"}
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          python -m pip install "$(grep '^maturin==' tests/consumers/requirements.txt)"
          maturin build --profile dist --features etcd --auditwheel check --out target/wheels
      - name: Check that the tag is this version
        run: |
          test "$(target/dist/rtinctl --version)" = "rtinctl ${GITHUB_REF_NAME#v}"
          grep -qx "version: ${GITHUB_REF_NAME#v}" helm/rtin/Chart.yaml
      - name: Try the wheel in a new virtual environment
        working-directory: ${{ runner.temp }}
        run: |
          python -m venv wheel
          wheel/bin/pip install --no-index "$GITHUB_WORKSPACE"/target/wheels/*.whl
          wheel/bin/rtinctl init
          wheel/bin/python -c 'import rtinctl; result = rtinctl.run("fixture.toml"); assert result.rows; print(result)'
          wheel/bin/rtinctl verify runs/fixture
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.name }}", path: target/dist/rtinctl, if-no-files-found: error}
      - uses: actions/upload-artifact@v4
        with: {name: "wheel-${{ matrix.name }}", path: target/wheels/*.whl, if-no-files-found: error}

  images:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions: {contents: read, packages: write}
    strategy:
      matrix:
        include:
          - {suffix: "", base: "python:3.13-slim-bookworm", architectures: amd64 arm64}
          - {suffix: -vllm, base: "vllm/vllm-openai:v0.36.0", architectures: amd64}
          - {suffix: -sglang, base: "lmsysorg/sglang:v1.0.1", architectures: amd64}
    env:
      TOKEN: ${{ github.token }}
      SUFFIX: ${{ matrix.suffix }}
      BASE: ${{ matrix.base }}
      ARCHITECTURES: ${{ matrix.architectures }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: binaries, pattern: "linux-*"}
      - uses: docker/setup-buildx-action@v3
      - run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY,,}$SUFFIX:${GITHUB_REF_NAME#v}
          parts=()
          for architecture in $ARCHITECTURES; do
            docker buildx build --push --file deploy/Dockerfile --platform "linux/$architecture" --build-arg "BASE=$BASE" \
              --build-context "build=binaries/linux-$architecture" --tag "$image-$architecture" .
            parts+=("$image-$architecture")
          done
          docker buildx imagetools create --tag "$image" "${parts[@]}"

  release:
    needs: images
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: binaries, pattern: "{linux,macos}-*"}
      - uses: actions/download-artifact@v4
        with: {path: release, pattern: "wheel-*", merge-multiple: true}
      - name: Pack and publish
        run: |
          version=${GITHUB_REF_NAME#v}
          for folder in binaries/*; do
            chmod +x "$folder/rtinctl"
            tar -czf "release/rtinctl-$version-${folder#*/}.tar.gz" LICENSE -C "$folder" rtinctl
          done
          sed -i "s|repository: rtinctl|repository: ghcr.io/${GITHUB_REPOSITORY,,}|" helm/rtin/values*.yaml
          helm package helm/rtin --app-version "$version" --destination release
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "release/rtin-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          (cd release && sha256sum -- *gz *.whl > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" release/* --generate-notes
