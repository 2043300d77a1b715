name: napari-bayesseg
display_name: BayesSeg
visibility: public
categories: [Segmentation, Measurement, Image Processing, IO]
contributions:
  commands:
    - id: napari-bayesseg.segment
      title: Segment an image into classes
      python_name: napari_bayesseg.widgets.segment.widget:SegmentWidget
    - id: napari-bayesseg.objects
      title: Split and measure objects
      python_name: napari_bayesseg.widgets.objects.widget:ObjectsWidget
    - id: napari-bayesseg.batch
      title: Segment a folder of images
      python_name: napari_bayesseg.widgets.batch.widget:BatchWidget
    - id: napari-bayesseg.read
      title: Open a microscope file with its axes and pixel size
      python_name: napari_bayesseg.widgets.opening:get_reader
    - id: napari-bayesseg.cell
      title: Cell (phase imaging)
      python_name: napari_bayesseg.widgets.opening:cell
    - id: napari-bayesseg.immunohistochemistry
      title: Immunohistochemistry (RGB)
      python_name: napari_bayesseg.widgets.opening:immunohistochemistry
    - id: napari-bayesseg.microaneurysms
      title: Retinal vessels
      python_name: napari_bayesseg.widgets.opening:microaneurysms
    - id: napari-bayesseg.mosaic
      title: Texture mosaic (generated)
      python_name: napari_bayesseg.widgets.opening:mosaic
    - id: napari-bayesseg.shaded_nuclei
      title: Shaded nuclei (generated)
      python_name: napari_bayesseg.widgets.opening:shaded_nuclei
    - id: napari-bayesseg.stack
      title: Confocal stack (generated)
      python_name: napari_bayesseg.widgets.opening:stack
    - id: napari-bayesseg.stained_cells
      title: Cells in four channels (generated)
      python_name: napari_bayesseg.widgets.opening:stained_cells
    - id: napari-bayesseg.foam
      title: Micro-CT of a foam (generated)
      python_name: napari_bayesseg.widgets.opening:foam
  widgets:
    - command: napari-bayesseg.segment
      display_name: Segment
      tabify: true
    - command: napari-bayesseg.objects
      display_name: Objects
      tabify: true
    - command: napari-bayesseg.batch
      display_name: Batch
      tabify: true
  menus:
    napari/layers/segment:
      - command: napari-bayesseg.segment
    napari/layers/measure:
      - command: napari-bayesseg.objects
  readers:
    - command: napari-bayesseg.read
      filename_patterns:
        ["*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.svs", "*.ndpi", "*.scn", "*.qptiff",
         "*.bif", "*.lsm", "*.stk", "*.ome", "*.png", "*.jpg", "*.jpeg", "*.bmp", "*.zarr",
         "*.nd2", "*.lif", "*.czi"]
      accepts_directories: true
  sample_data:
    - key: cell
      display_name: Cell (phase imaging)
      command: napari-bayesseg.cell
    - key: immunohistochemistry
      display_name: Immunohistochemistry (RGB)
      command: napari-bayesseg.immunohistochemistry
    - key: microaneurysms
      display_name: Retinal vessels
      command: napari-bayesseg.microaneurysms
    - key: mosaic
      display_name: Texture mosaic (generated)
      command: napari-bayesseg.mosaic
    - key: shaded_nuclei
      display_name: Shaded nuclei (generated)
      command: napari-bayesseg.shaded_nuclei
    - key: stack
      display_name: Confocal stack (generated)
      command: napari-bayesseg.stack
    - key: stained_cells
      display_name: Cells in four channels (generated)
      command: napari-bayesseg.stained_cells
    - key: foam
      display_name: Micro-CT of a foam (generated)
      command: napari-bayesseg.foam
