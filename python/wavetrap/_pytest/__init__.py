"""`pytest --wavetrap=TARGET`"""
