name: Book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest # comes with Chrome
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - uses: actions/cache@v4
        with:
          path: data/uci
          key: uci-${{ hashFiles('lib/sgdbayes/book/uci.py') }}
      - run: make data
        timeout-minutes: 10
      - run: .ci/run # installs TeX, and leaves the site and its PDF in _build/html
        env:
          TORCH_INDEX: ${{ vars.TORCH_INDEX }} # optional; see the Makefile
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _build/html

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
