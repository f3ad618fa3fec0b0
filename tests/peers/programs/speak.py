"""Piper speaks two sentences, with its noise turned off."""

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def result():
    files = [hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")]
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = list(PiperVoice.load(*files).synthesize("Hello there. It works.", config))
    audio = [chunk.audio_float_array for chunk in chunks]
    return ["".join(chunk.phonemes) for chunk in chunks], np.concatenate(audio)
