"""Prints the vectors that sentence-transformers gives, for the embedder's test.

    python tests/reference/embeddings.py > tests/reference/embeddings.json

Needs `sentence-transformers`.
"""

import json

import sentence_transformers

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TEXTS = ["Renew a loan.", "대출을 연장해 줘", "LN-1042 を延長して", "Grüße, ¿qué tal?", "A long shelf of books. " * 40]

vectors = sentence_transformers.SentenceTransformer(MODEL).encode(TEXTS, normalize_embeddings=True)
rounded = [[round(part, 5) for part in vector] for vector in vectors.tolist()]
made_with = f"sentence-transformers {sentence_transformers.__version__}"
print(json.dumps({"model": MODEL, "made_with": made_with, "texts": TEXTS, "vectors": rounded}))
