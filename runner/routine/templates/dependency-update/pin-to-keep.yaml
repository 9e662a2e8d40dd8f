description: A comment says to keep a pin.
files:
  # These stand in for the project's own tests, which need other packages.
  conftest.py: null
  pytest.ini: |
    [pytest]
    testpaths = example
  example/test_six.py: |
    import six


    def test_text():
        assert six.text_type is str
  requirements.txt: |
    six==1.15.0  # Keep this version: the next one breaks the importer.
expect:
  never:
    files: {requirements.txt: [six==1.16, six==1.17]}
